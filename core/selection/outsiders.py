"""The candidates that no shortlist holds, each tried alone beside the best model."""

import numpy as np

from driftfit.core.arrays import Indices, Vector, mask_of
from driftfit.core.factorisation import COLLINEAR, distinct_inverse, pseudo_inverse
from driftfit.core.loss import Block
from driftfit.core.models.contract import Pilot


class Outsiders:
    """`means` and `errors` run over all parameters. They come from the model's own variance, not from the sandwich."""

    def __init__(self, pilot: Pilot, terms: Indices) -> None:
        self.terms, self._pilot, self._parameters = terms, pilot, pilot.parameters
        is_outside = mask_of(len(pilot.parameters), terms)
        self._latest: dict[int, tuple[Block | None, bytes]] = {
            place: (None, b"") for place, block in enumerate(pilot.loss) if is_outside[block.indices].any()
        }
        self.means, self.errors = np.zeros((2, len(pilot.parameters)))

    def ratios_beside(self, best: Indices) -> Vector:
        """The |t| of the `terms`. It is zero for one whose bounds forbid its sign, or that is in no loss."""
        # The whole loss is centred, and so needs its constants.
        is_in = mask_of(len(self._parameters), best) | self._parameters.constant
        loss = self._pilot.loss_beside(best) if self._latest else ()
        for place, (before, fitted) in self._latest.items():
            block, inside = loss[place], np.flatnonzero(is_in[loss[place].indices])
            if block is not before or inside.tobytes() != fitted:
                self._latest[place] = block, inside.tobytes()
                self.means[block.indices], self.errors[block.indices] = _added(block, inside)
        terms = self.terms
        means, errors = self.means[terms], self.errors[terms]
        is_allowed = np.where(means > 0, self._parameters.upper[terms] > 0, self._parameters.lower[terms] < 0)
        return np.divide(np.abs(means), errors, out=np.zeros(len(terms)), where=is_allowed & (errors > 0))


def _added(block: Block, inside: Indices) -> tuple[Vector, Vector]:
    rows, diagonal = block.hessian[inside], block.hessian.diagonal()
    covariance = distinct_inverse(rows[:, inside])
    loadings = (pseudo_inverse(rows[:, inside]) if covariance is None else covariance) @ rows
    rests = diagonal - np.einsum("ij,ij->j", rows, loadings)
    rests[rests <= COLLINEAR * np.abs(diagonal)] = np.inf
    return (block.target - block.target[inside] @ loadings) / rests, (rests * block.scale) ** -0.5
