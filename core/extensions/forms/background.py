"""Corrects a season or a trend that is added to a curved drift, by a Gauss-Newton step on the residuals.

Least squares on the levels takes the state's own swings for noise. Its error does no harm to a linear drift, but it
blurs a curved one, which in turn shows the state, and so the background, far more sharply.
"""

from typing import Protocol

import numpy as np

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.extensions.forms import HasResiduals, Reform
from driftfit.core.extensions.forms.season import is_of_calendar
from driftfit.core.factorisation import pseudo_inverse
from driftfit.core.sampling.background import background_of
from driftfit.core.sampling.residuals import beyond
from driftfit.core.tables import Observations


class HasSlopes(HasResiduals, Protocol):
    @property
    def observations(self) -> Observations: ...
    def slopes(self, equation: int) -> dict[int, Matrix]:
        """By state, the derivative of an equation's drift at the steps of the first view."""


def sharper_background(pilot: HasSlopes) -> Reform | None:
    """The unknowns are the weights, and a stretch of time that moves all the frequencies."""
    series, found = pilot.residual_series, background_of(pilot.observations)
    if (weights := found.weights) is None or pilot.degree_in_use < 2:
        return None
    view, frequencies = series.views[0], np.array(found.frequencies)
    lengths, middle = np.diff(view.time, append=view.time[-1]), view.time.mean()
    is_exact = any(is_of_calendar(each, series.data) for each in frequencies)
    speeds = (
        _turned(weights, np.full(len(frequencies), np.pi / 2))
        * np.pad(frequencies.repeat(2), (0, int(found.middle is not None)))
        * (not is_exact)
    )
    ends = [(found.terms(time), time - middle) for time in (view.time, view.time + lengths)]
    gram, score = np.zeros((weights.size + 1,) * 2), np.zeros(weights.size + 1)
    for equations, steps, residuals, basis in view.panels:
        for equation, residual in zip(equations.tolist(), residuals, strict=True):
            slopes, places, effects = {equation: 0 * lengths} | pilot.slopes(equation), [], []
            for state, slope in slopes.items():
                before, after = (np.vstack([terms, speeds[state] @ terms * since]) for terms, since in ends)
                effects.append((after - before) * (state == equation) - slope * lengths * (before + after) / 2)
                places += [*range(state * weights.shape[1], (state + 1) * weights.shape[1]), weights.size]
            size = max(float(residual.std()), 1e-300)
            rests = beyond(np.vstack(effects)[:, steps] / view.units[equation, steps], basis) / size
            np.add.at(score, places, rests @ residual / size)
            np.add.at(gram, np.ix_(places, places), rests @ rests.T)
    step = pseudo_inverse(gram) @ score
    # It is done once the unknowns would move by less than their errors.
    if (gain := float(step @ score)) < score.size:
        return None
    moved = _turned(weights + step[:-1].reshape(weights.shape), -frequencies * step[-1] * middle)
    changes = {"weights": moved, "frequencies": tuple((frequencies * (1 + step[-1])).tolist())}
    return Reform("background", changes, gain, None, is_rival=False)


def _turned(weights: Matrix, angles: Vector) -> Matrix:
    """Those of the same waves, each ahead by its angle."""
    sines, cosines, turned = slice(0, 2 * len(angles), 2), slice(1, 2 * len(angles), 2), weights.copy()
    waves = (weights[:, sines] + 1j * weights[:, cosines]) * np.exp(1j * angles)
    turned[:, sines], turned[:, cosines] = waves.real, waves.imag
    return turned
