"""What the steps of a record are too long to show, even to an exact likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
from pydantic import JsonValue

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.models.filtering.cells import Cells
from driftfit.core.result.base import Check, listing
from driftfit.core.sampling.lag_one import clear_z, rounding_reason

_REMEDY = "Sample more often, or record for longer."
# At four rows a period, the next frequency that fits is only three times as high.
_ALIASED_TURN = np.pi / 2


@dataclass(frozen=True, eq=False)
class Resolution:
    states: Sequence[str]
    jacobian: Matrix
    jacobian_errors: Callable[[], Matrix]
    """How it changes under independent errors of the parameters, each of one standard error."""
    cells: Cells
    predicted_shares: Vector
    """Of each column's variance."""
    rounded: Sequence[str]
    """The columns that mostly stand still, and whose errors last."""
    is_biased: bool
    """Whether the bias of a nonlinear model could not be removed."""

    @cached_property
    def unresolved(self) -> dict[str, str]:
        """By state, why nothing in its equation can be trusted."""
        curved = "The drift bends too much within the noise of one step to be followed. Sample more often."
        rounded = {name: rounding_reason(name) for name in self.rounded if name in self.states}
        return dict.fromkeys(self.states if self.is_biased else (), curved) | self.too_fast | rounded

    @cached_property
    def too_fast(self) -> dict[str, str]:
        """The same, where that is a rate of its own or of a state that drives it.

        What a mode leaves after each step is a correlation. Unless that is clear of zero, any faster rate fits as well.
        Noise alone takes many steps to make it clear, while one large transient can do so at once.
        """
        steps, needed = self.cells.steps[self.cells.steps > 0], clear_z(len(self.states)) ** 2
        (rates, modes), step, lost = self._modes, self.cells.step, set()
        for rate, right, left in zip(rates.real, modes.T, np.linalg.pinv(modes), strict=True):
            if rate * step < -1 and np.exp(2 * rate * steps).sum() < needed:
                variance, shares = np.sum((left @ self.jacobian_errors() @ right).real ** 2), np.abs(left * right)
                telling = np.average(steps, weights=np.exp(2 * rate * (steps - steps.min())))
                if not 0 < variance * telling**2 < 1 / needed:
                    lost |= {*compress(self.states, shares >= shares.max() / len(shares))}
        counts = np.count_nonzero(~np.isnan(self.cells.values), axis=0)
        for name, share, count in zip(self.cells.columns, self.predicted_shares, counts, strict=True):
            # A short record may show little of anything. This asks that under e⁻¹ of the column be left after a step.
            lost |= {name} & {*self.states} if share < min(needed / count, np.exp(-2)) else set()
        reasons = {}
        for state, row in zip(self.states, self.jacobian, strict=True):
            if state in lost:
                reasons[state] = f"Too little of {state} is left after a step to tell its rate. {_REMEDY}"
            elif drivers := [name for name, slope in zip(self.states, row, strict=True) if slope and name in lost]:
                reasons[state] = f"The step is too long for {drivers[0]}, which drives this column. {_REMEDY}"
        return reasons

    def check(self, is_exact: bool, bias: float) -> Check:
        rates, step = self._modes[0], self.cells.step
        values: dict[str, JsonValue] = {
            "rate_times_step": float(np.abs(rates).max() * step),
            "bias_in_standard_errors": bias if np.isfinite(bias) else None,
            "unresolved": [*self.unresolved],
        }
        if self.unresolved:
            message = f"The sampling supports no estimate for {listing([*self.unresolved])}."
            return Check(status="warning", message=f"{message} {next(iter(self.unresolved.values()))}", values=values)
        turn, multiples = float(rates.imag.max() * step), self.cells.steps / step
        if turn > _ALIASED_TURN and np.allclose(multiples, np.rint(multiples), atol=0.01):
            slowest = abs((turn + np.pi) % (2 * np.pi) - np.pi)
            periods = (2 * np.pi * step / np.abs(slowest + 2 * np.pi * np.array([0, -1, 1]))).tolist()
            message = (
                f"The fit oscillates with the period {2 * np.pi * step / turn:.4g}, but at these even steps the periods"
                f" {', '.join(f'{each:.4g}' for each in periods)} and so on give the same rows. The coefficients hold"
                " only if the fitted one is right. Sample more often, or at uneven steps."
            )
            return Check(status="warning", message=message, values=values | {"aliased_periods": periods})
        if bias > 1:
            message = "The record is more precise than the integrator, whose error may exceed the standard errors."
            return Check(status="warning", message=message, values=values)
        how = "exact for steps of any length" if is_exact else "integrated with a bias below the standard errors"
        return Check(status="ok", message=f"The motion between rows is {how}.", values=values)

    @cached_property
    def _modes(self) -> tuple[Vector, Matrix]:
        rates, modes = np.linalg.eig(self.jacobian)
        return rates, modes
