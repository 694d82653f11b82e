"""Gives each trajectory means of its own, where each is pulled towards the mean of its own past.

A fit that pools them takes subjects that stay apart for slow ones. Its residuals then add up to little within each, so
their means show nothing.
"""

import numpy as np

from driftfit.core.extensions.forms import HasResiduals, Reform
from driftfit.core.reversion import WALK_SHIFT
from driftfit.core.sampling.lag_one import clear_z
from driftfit.core.sampling.residuals import Sample


def group_means(pilot: HasResiduals) -> Reform | None:
    series = pilot.residual_series
    if pilot.form.group_means or (tracks := series.data.trajectories) < 2:
        return None
    z, gain = max(map(_pull_to_own_past, series.views))
    # A few random walks seem to revert to their own past, as they do to any mean.
    needed = clear_z(len(series.views) * len(series.names)) + WALK_SHIFT / np.sqrt(tracks)
    return Reform("group_means", {"group_means": True}, gain, z**2) if z > needed else None


def _pull_to_own_past(view: Sample) -> tuple[float, float]:
    states, places = view.standard_states[: len(view.residuals)], np.arange(len(view))
    firsts = np.maximum.accumulate(np.where(np.diff(view.track, prepend=-1) != 0, places, 0))
    sums = states.cumsum(axis=1)
    found = view.departures((sums - (sums - states)[:, firsts]) / (places - firsts + 1) - states)
    return float(found.z.diagonal().max()), float(found.gains.diagonal() @ (found.z.diagonal() > 0))
