"""Finds a hidden driver by the links that it leaves, where the columns show it too well to leave any memory.

A driver h with loadings b adds b·E[h | x] to the drift, and so a matrix b·wᵀ of rank one to the links. True links are
sparse, and such a matrix is dense.
"""

from typing import NamedTuple, Protocol

import numpy as np

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.extensions.forms import HasResiduals, Reform
from driftfit.core.sampling.form import MOST_DRIVERS, ShownDriver
from driftfit.core.sampling.lag_one import clear_gain, clear_z

_ITERATIONS = 12
# With fewer, a driver has about as many parameters as there are links.
_FEWEST_COLUMNS = 4


class Links(NamedTuple):
    """The unpenalised fit of every column in every equation."""

    matrix: Matrix
    errors: Matrix
    means: Vector
    covariance: Matrix
    """These two are the columns'."""
    noise_correlation: Matrix
    error_correlation: Matrix
    """Between the links of one equation."""
    clear: int
    """How many links the sparse fit has."""


class HasLinks(HasResiduals, Protocol):
    def links(self) -> Links | None:
        """None where the record is too short for them all, or the sparse fit has too few for a driver."""


def _shown_driver(links: Links) -> tuple[ShownDriver, float] | None:
    """With the fall in the deviance that it brings, after the charges for the links that it replaces."""
    if (size := len(links.matrix)) < _FEWEST_COLUMNS:
        return None
    # Errors that are correlated between equations have a leading direction of their own. Where that is most of the
    # noise, what the columns share is their shocks.
    if (shared := _leading(links.noise_correlation)[0]) > size / 2:
        return None
    weights, charge = links.errors**-2 * ~np.eye(size, dtype=bool), clear_z(size) ** 2
    squares, spreads = weights * links.matrix**2, np.sqrt(links.covariance.diagonal())
    # Cut back, no single link can set the start.
    cut = np.clip(links.matrix * np.sqrt(weights), -(charge**0.5), charge**0.5)
    reading = _leading(cut)[1] * links.errors.mean(axis=0)
    used, rests = weights * np.minimum(charge / np.maximum(squares, 1e-300), 1), squares
    for _ in range(_ITERATIONS):
        loadings = (used * links.matrix) @ reading / np.maximum(used @ reading**2, 1e-300)
        reading = loadings @ (used * links.matrix) / np.maximum(loadings**2 @ used, 1e-300)
        rests = weights * (links.matrix - np.outer(loadings, reading)) ** 2
        used = weights * (rests < charge)
    gains = np.minimum(squares, charge) - np.minimum(rests, charge)
    # One row or one column has rank one too, and is no driver.
    gain = float(gains.sum() - gains.sum(axis=0).max() - gains.sum(axis=1).max())
    variance = float(reading @ links.covariance @ reading)
    rate = -float(reading @ links.matrix @ links.covariance @ reading) / max(variance, 1e-300)
    # Chevet's bound on the largest singular value of errors that are correlated along both rows and columns.
    by_chance = np.sqrt(shared * size) + np.sqrt(_leading(links.error_correlation)[0] * size) + clear_z(1) / 2
    if gain < max(clear_gain(2 * size - 1), by_chance**2) or not rate > 0:
        return None
    scale = variance**0.5 * np.sign(loadings @ (1 / spreads) or 1)
    return ShownDriver(loadings * scale, reading / scale, links.means, rate), gain


def shared_links(pilot: HasLinks) -> Reform | None:
    """The driver's push, as the columns show it, is taken off each step. It must leave fewer links."""
    links, present = pilot.links(), pilot.form.drivers
    if links is None or len(present) == MOST_DRIVERS or not (found := _shown_driver(links)):
        return None

    # The columns follow the driver late, and so show it smoother from step to step than it is.
    view = pilot.residual_series.views[-1]
    driver = found[0]._replace(rate=max(found[0].rate, 1 / view.memory_of(found[0].values(view.states))))

    def is_sparser(later: HasResiduals) -> bool:
        return later.clear_links < links.clear - len(links.matrix) / 4

    return Reform("hidden_drivers", {"drivers": (*present, driver)}, found[1], found[1], is_sparser)


def _leading(matrix: Matrix) -> tuple[float, Vector]:
    """The largest singular value and its right vector, by the power method."""
    vector = matrix[np.argmax(np.einsum("ij,ij->i", matrix, matrix))]
    for _ in range(_ITERATIONS):
        vector = matrix @ vector @ matrix
        vector = vector / max(float(np.linalg.norm(vector)), 1e-300)
    return float(np.linalg.norm(matrix @ vector)), vector
