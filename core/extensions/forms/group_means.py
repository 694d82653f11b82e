"""Gives each trajectory means of its own, where each is pulled towards the mean of its own past.

A fit that pools them takes subjects that stay apart for slow ones. Its residuals then add up to little within each, so
their means show nothing.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from driftfit.core.extensions.forms import HasResiduals, Reform
from driftfit.core.extensions.hidden_drivers import MOST_COLUMNS
from driftfit.core.factorisation import unit_diagonal
from driftfit.core.sampling.lag_one import CHANCE, clear_z
from driftfit.core.sampling.residuals import Sample

_HUBER = 1.345
_APART = 0.95
# Trajectories so far apart either have means of their own or have none at all. The question is then that of one term.
_CHANCE_IF_APART = 0.02


def group_means(pilot: HasResiduals) -> Reform | None:
    series = pilot.residual_series
    if pilot.form.group_means or series.data.trajectories < 2:
        return None
    found = [_pull_to_own_past(view, series.walk_shift) for view in series.views]
    if len(series.names) <= MOST_COLUMNS:
        found.append(_pull_from_own_walls(series.views[0], series.walk_shift * series.data.trajectories**0.5))
    z, gain = max(found)
    needed = -special.ndtri((_CHANCE_IF_APART if _stay_apart(series.views[-1]) else CHANCE) / 2 / len(found))
    return Reform("group_means", {"group_means": True}, gain, z**2) if z > needed else None


def _stay_apart(view: Sample) -> bool:
    """Whether the trajectories' means are nearly all of some column's variance, so that no pooled pull could show."""
    starts = np.flatnonzero(np.diff(view.track, prepend=-1))
    sums = np.add.reduceat(view.standard_states[: len(view.residuals)], starts, axis=1)
    return bool((sums**2 @ (1 / np.diff(starts, append=len(view)))).max() > _APART * len(view))


def _pull_to_own_past(view: Sample, shift: float) -> tuple[float, float]:
    """The z-value of the clearest column or of all together, less the `shift` that slowness gives, and the gain.

    Subjects differ in their noise too, so each is in units of its own, or a few would drown the rest.
    """
    count, places = len(view.residuals), np.arange(len(view))
    is_first = np.diff(view.track, prepend=-1) != 0
    firsts, states = np.maximum.accumulate(places * is_first), view.standard_states[:count]
    sums = states.cumsum(axis=1)
    pulls = (sums - (sums - states)[:, firsts]) / (places - firsts + 1) - states
    sizes = view.track_sizes
    # Cut back, a rare leap does not drown the small steps, and normal noise loses 5% of its information.
    cut = np.clip(view.residuals / sizes, -_HUBER, _HUBER)
    # Many columns would between them tell the trajectories apart, so only its own is fitted beside each pull.
    even, pulls, own = replace(view, residuals=cut, states=0 * states[:1]), pulls / sizes, states / sizes
    own -= own.mean(axis=1, keepdims=True)
    found = even.departures(
        pulls - own * ((pulls * own).sum(axis=1) / np.maximum((own**2).sum(axis=1), 1e-300))[:, None]
    )
    z, correlations = (
        found.z.diagonal() - shift,
        unit_diagonal(np.cov(np.nan_to_num(even.residuals)).reshape(count, -1))[0],
    )
    clearest = z.max() - (clear_z(count) - clear_z(1))
    return float(max(clearest, z.sum() / max(np.linalg.norm(correlations), 1))), float(found.gains.diagonal() @ (z > 0))


def _pull_from_own_walls(view: Sample, shift: float) -> tuple[float, float]:
    """The same for a curved drift. Its steep walls place a trajectory far more sharply than its mean does.

    The powers of the state that are fitted beside it tell slow trajectories apart, so many have the `shift` of one.
    """
    states = view.standard_states[: len(view.residuals)]
    # Each trajectory is lifted over those before it, so that its extremes are its own.
    lifts = np.ptp(states) * (np.diff(view.track, prepend=-1) != 0).cumsum()
    middles = (np.maximum.accumulate(lifts + states, axis=1) - np.maximum.accumulate(lifts - states, axis=1)) / 2
    found = view.departures((middles - states) ** 3, np.vstack([states**2, states**3]))
    z = found.z.diagonal() - shift
    return float(z.max() - (clear_z(len(z)) - clear_z(1))), float(found.gains.diagonal() @ (z > 0))
