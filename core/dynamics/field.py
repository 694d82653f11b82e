"""The mean drift of a fitted diffusion, under many values of its coefficients at once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from driftfit.core.arrays import Mask, Matrix, Vector
from driftfit.core.formulas import Formula, evaluator
from driftfit.core.formulas.tree import add, multiply, variable
from driftfit.core.process import Process
from driftfit.core.process.hidden import with_white_noise
from driftfit.core.process.structures import without_structures

# In units of each state's size: the width of a difference, and the step at which Newton's method has arrived.
_WIDTH, _ARRIVED = 1e-4, 1e-6
_MOST_STEPS = 30


def jump_push(state: str) -> str:
    return f"the mean push of the jumps of {state}"


def mean_drift(process: Process, unknown: Mapping[str, Any]) -> dict[str, Formula]:
    """By state, with symbols for the `unknown` coefficients, and for what jumps add on average."""
    plain = without_structures(replace(process, noise=((),) * len(process.states)).given(dict.fromkeys(unknown, 0.0)))
    plain = with_white_noise(plain.written_out(unknown))
    drift = dict(zip(plain.states, plain.drift, strict=True))
    for jump in (each for each in process.jumps if each.state in drift):
        push = multiply([variable(jump_push(jump.state)), jump.scale.tree])
        drift[jump.state] = Formula(add([drift[jump.state].tree, push]))
    return drift


@dataclass(frozen=True, eq=False)
class Field:
    """Points are states × any number, and `values` broadcast against that number."""

    drift: Mapping[str, Formula]
    values: Mapping[str, Any]
    sizes: Vector

    def at(self, points: Matrix) -> tuple[Matrix, Matrix]:
        """The drift and its Jacobian at each point, with the points first and the states in units of their sizes."""
        size, sizes = len(points), self.sizes[:, None]
        shifts = np.hstack([np.zeros((size, 1)), np.eye(size), -np.eye(size)]) * sizes * _WIDTH
        moved = points[:, None] + shifts[:, :, None]
        rates = self._evaluate({**self.values, **dict(zip(self.drift, moved, strict=True))})
        found = np.array(np.broadcast_arrays(*rates, moved[0])[:-1]) / sizes[:, None]
        return found[:, 0].T, ((found[:, 1 : size + 1] - found[:, size + 1 :]) / (2 * _WIDTH)).transpose(2, 0, 1)

    def roots(self, starts: Matrix, is_affine: bool) -> tuple[Matrix, Matrix, Mask]:
        """By Newton's method: the points, the Jacobians there, and which have arrived."""
        points, has_arrived = starts, np.zeros(starts.shape[1], bool)
        for _ in range(_MOST_STEPS):
            drift, jacobians = self.at(points)
            is_lost = ~(np.abs(np.linalg.slogdet(np.nan_to_num(jacobians))[1] + drift.sum(axis=1)) < np.inf)
            usable = np.where(is_lost[:, None, None], np.eye(len(points)), jacobians)
            steps = np.linalg.solve(usable, np.where(is_lost[:, None], 0, drift)[..., None])[..., 0]
            lengths = np.abs(steps).max(axis=1)
            points, has_arrived = points - steps.T * self.sizes[:, None], ~is_lost & (is_affine | (lengths < _ARRIVED))
            if (has_arrived | is_lost).all():
                break
        return points, jacobians, has_arrived

    @cached_property
    def _evaluate(self) -> Any:
        return evaluator(self.drift.values())
