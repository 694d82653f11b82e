"""Adopts a straight line in time, where time clearly predicts the residuals."""

import numpy as np

from driftfit.core.extensions.forms import HasResiduals, Reform
from driftfit.core.sampling.lag_one import clear_z


def trend(pilot: HasResiduals) -> Reform | None:
    """A random walk seems to revert to its own best line, so the level must hold for that too."""
    series = pilot.residual_series
    if pilot.form.trend:
        return None
    view = series.views[-1]
    found = view.departures(time := (view.time - view.time.mean())[None])
    z = float(np.abs(found.z).max())
    is_clear = z > clear_z(2 * len(series.names)) + series.walk_shift and view.matters(time, found.gain)
    return Reform("trend", {"trend": True}, found.gain, z**2) if is_clear else None
