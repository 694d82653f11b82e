"""Corrects an added season or trend, and the means of trajectories, by a Gauss-Newton step on the residuals.

A period that was searched for comes from one column, and all of them together show it more sharply. Weights and means
come from least squares on the levels, which takes the state's own swings for noise. That does no harm to a linear
drift, but it blurs a curved one, which in turn shows the state, and so the background, far better.
"""

from typing import Protocol

import numpy as np

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.extensions.forms import HasResiduals, Reform
from driftfit.core.factorisation import pseudo_inverse
from driftfit.core.sampling.background import background_of
from driftfit.core.sampling.residuals import Sample, beyond
from driftfit.core.sampling.spectrum import is_of_calendar
from driftfit.core.tables import Observations


class HasSlopes(HasResiduals, Protocol):
    @property
    def observations(self) -> Observations: ...
    def slopes(self, equation: int, view: Sample) -> dict[int, Matrix]:
        """By state, the derivative of an equation's drift at these steps."""


def sharper_background(pilot: HasSlopes) -> Reform | None:
    """The unknowns are the weights, and a stretch of time that moves all the frequencies."""
    series, found = pilot.residual_series, background_of(pilot.observations)
    frequencies, is_curved = np.array(found.frequencies), pilot.degree_in_use > 1
    is_searched = len(frequencies) > 0 and not any(is_of_calendar(each, series.data) for each in frequencies)
    if (weights := found.weights) is None or not (is_curved or is_searched):
        return None
    view, width = series.views[0], weights.shape[1] * is_curved
    lengths, middle = np.diff(view.time, append=view.time[-1]), view.time.mean()
    rates = np.pad(frequencies.repeat(2), (0, int(found.middle is not None))) * is_searched
    speeds = _turned(weights, np.full(len(frequencies), np.pi / 2)) * rates
    ends = [(found.terms(time), time - middle) for time in (view.time, view.time + lengths)]
    count = len(weights) * width
    gram, score = np.zeros((count + 1, count + 1)), np.zeros(count + 1)
    for equations, steps, residuals, basis in view.panels:
        for equation, residual in zip(equations.tolist(), residuals, strict=True):
            slopes, places, effects = {equation: 0 * lengths} | pilot.slopes(equation, view), [], []
            for state, slope in slopes.items():
                before, after = (np.vstack([terms[:width], speeds[state] @ terms * since]) for terms, since in ends)
                effects.append((after - before) * (state == equation) - slope * lengths * (before + after) / 2)
                places += [*range(state * width, (state + 1) * width), count]
            size = max(float(residual.std()), 1e-300)
            rests = beyond(np.vstack(effects)[:, steps] / view.units[equation, steps], basis) / size
            np.add.at(score, places, rests @ residual / size)
            np.add.at(gram, np.ix_(places, places), rests @ rests.T)
    step = pseudo_inverse(gram) @ score
    # It is done once the unknowns would move by less than their errors, and the period by less than two of its own.
    if (gain := float(step @ score)) < count + 4:
        return None
    changes: dict[str, object] = {"frequencies": tuple((frequencies * (1 + step[-1])).tolist())}
    if is_curved:
        changes["weights"] = _turned(weights + step[:-1].reshape(weights.shape), -frequencies * step[-1] * middle)
    return Reform("background", changes, gain, None, is_rival=False)


def sharper_means(pilot: HasSlopes) -> Reform | None:
    """Each trajectory's are found by themselves, with the drift as it is."""
    series, means = pilot.residual_series, background_of(pilot.observations).means
    if means is None or pilot.degree_in_use < 2:
        return None
    sizes = np.sqrt(np.maximum(np.nanmean(series.views[0].residuals ** 2, axis=1), 1e-300))
    grams, scores = np.zeros((*means.T.shape, len(means))), np.zeros(means.T.shape)
    for run in series.runs():
        lengths, starts = np.diff(run.time, append=run.time[-1]), np.flatnonzero(np.diff(run.track, prepend=-1))
        tracks = run.track[starts]
        for equation, residual in enumerate(run.residuals / sizes[:, None]):
            scale = -lengths / sizes[equation] / np.where(np.isnan(residual), np.inf, run.units[equation])
            effects = {state: slope * scale for state, slope in pilot.slopes(equation, run).items()}
            for state, effect in effects.items():
                scores[tracks, state] += np.add.reduceat(effect * np.nan_to_num(residual), starts)
                for other, beside in effects.items():
                    grams[tracks, state, other] += np.add.reduceat(effect * beside, starts)
    # The means' own spread is a prior, which holds those that the drift hardly shows.
    inverses = np.linalg.inv(grams + np.diag(1 / np.maximum(means.var(axis=1), 1e-300)))
    # They keep a sum of zero, since a common shift is the drift's to make.
    common = pseudo_inverse(inverses.sum(axis=0)) @ np.einsum("kij,kj->i", inverses, scores)
    steps = np.einsum("kij,kj->ik", inverses, scores - common)
    if not (gain := float(np.sum(steps * scores.T))) > means.size / 4:
        return None
    return Reform("means", {"means": means + steps}, gain, None, is_rival=False)


def _turned(weights: Matrix, angles: Vector) -> Matrix:
    """Those of the same waves, each ahead by its angle."""
    sines, cosines, turned = slice(0, 2 * len(angles), 2), slice(1, 2 * len(angles), 2), weights.copy()
    waves = (weights[:, sines] + 1j * weights[:, cosines]) * np.exp(1j * angles)
    turned[:, sines], turned[:, cosines] = waves.real, waves.imag
    return turned
