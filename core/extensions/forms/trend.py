"""Adopts a straight line in time, where time clearly predicts the residuals."""

import numpy as np

from driftfit.core.extensions.forms import HasResiduals, Reform
from driftfit.core.reversion import WALK_SHIFT
from driftfit.core.sampling.lag_one import clear_z


def trend(pilot: HasResiduals) -> Reform | None:
    """A random walk seems to revert to its own best line, so the level must hold for that too."""
    series = pilot.residual_series
    if pilot.form.trend:
        return None
    view = series.views[-1]
    found = view.departures((view.time - view.time.mean())[None])
    z = float(np.abs(found.z).max())
    return (
        Reform("trend", {"trend": True}, found.gain, z**2) if z > clear_z(2 * len(series.names)) + WALK_SHIFT else None
    )
