"""From the Euler fit to the corrected one, and how much bias that may leave."""

from dataclasses import dataclass, replace

import numpy as np

from driftfit.core.arrays import Mask, Vector
from driftfit.core.models.likelihood import Solution, Space, solve
from driftfit.core.models.sde.corrected import CorrectedEquations
from driftfit.core.models.sde.pilot import undefined
from driftfit.core.models.sde.record import Record

_TOLERANCE, _ITERATIONS = 1e-3, 30
_MOST_ANCHORINGS = 5
# Multipliers are taken afresh while the fit moves by more than about 1% of σ in a step.
_SETTLED_PER_STEP = 2e-4
# The rules converge about geometrically, so the next one's change is taken for half of all that is left.
_TAIL = 2.0


@dataclass(frozen=True)
class Corrector:
    """The steps that the corrected equations use, and the covariates that are held through them."""

    record: Record
    held: tuple[str, ...]
    space: Space

    def correct(self, euler: Solution) -> Solution:
        """The root of the corrected equations near the Euler fit, or that fit itself if there is none."""
        if not euler.converged:
            return euler
        solution = self._root(euler, euler.free & ~euler.held)
        return solution if solution.converged else euler

    def bias(self, solution: Solution, rate: float) -> Vector:
        """For each regular parameter, about how far the error of the quadrature may have moved it."""
        equations, regular = solution.likelihood, solution.regular
        assert isinstance(equations, CorrectedEquations)
        next_order = solution.covariance @ equations.next_order_gradient(solution.theta)[regular]
        # Where a track leaves room for no higher rule, the trapezoid's error is Euler's times rate × step / 6.
        cubes, squares = 0.0, 0.0
        for rule in equations.rules():
            cubes += float((rule.window.length[rule.trapezoid] ** 3).sum())
            squares += float((rule.window.length**2).sum())
        from_euler = np.abs(solution.theta - equations.euler)[regular]
        return _TAIL * np.abs(next_order) + rate / 6 * cubes / squares * from_euler

    def _root(self, euler: Solution, moving: Mask) -> Solution:
        theta, iterations = euler.theta, euler.optimum.iterations
        for _ in range(_MOST_ANCHORINGS):
            equations = CorrectedEquations(self.record, self.held, theta, moving, euler.theta)
            solution = solve(equations, theta, moving, self.space, _TOLERANCE, _ITERATIONS)
            if solution.optimum.outcome == "undefined" and theta is euler.theta:
                raise undefined(self.record, theta)
            move, theta, iterations = solution.theta - theta, solution.theta, iterations + solution.optimum.iterations
            moving = moving & ~solution.held
            distance = move @ solution.optimum.expansion.information @ move
            if not solution.converged or distance < _SETTLED_PER_STEP * self.record.totals[0]:
                break
        optimum = replace(solution.optimum, iterations=iterations)
        return replace(solution, optimum=optimum, free=euler.free, held=euler.free & ~moving)
