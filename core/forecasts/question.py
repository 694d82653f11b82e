"""A forecast request read against its fit: the times, the columns and the limits."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from pydantic import JsonValue

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.errors import InputError, LimitError
from driftfit.core.models.stored import fitted_process
from driftfit.core.process import Process
from driftfit.core.process.fitted import Fitted
from driftfit.core.result.base import listing
from driftfit.core.result.data import DataSummary
from driftfit.core.result.fit import Fit
from driftfit.core.spec.forecast import ForecastRequest

MAX_CELLS = 100_000_000
MAX_REPORTED = 5_000_000
_DEFAULT_STEPS, _MOST_DEFAULT_STEPS = 50, 500


@dataclass(frozen=True)
class Question:
    """`steps` rows, `dt` apart, after the end of the record."""

    request: ForecastRequest
    fit: Fit
    data: DataSummary
    fitted: Fitted
    dt: float
    steps: int

    @property
    def process(self) -> Process:
        return self.fitted.process

    @property
    def states(self) -> tuple[str, ...]:
        """Those that a request may name."""
        return self.process.event_types if self.process.is_cascade else self.process.states

    @property
    def recorded(self) -> list[str]:
        """What is reported unasked."""
        process, measured = self.process, (name for name in self.data.columns if name in self.states)
        return [*dict.fromkeys([*(each.column for each in process.observed), *process.event_types, *measured])]

    @property
    def hidden(self) -> list[str]:
        recorded = {*self.recorded}
        return [name for name in self.states if name not in recorded]

    @property
    def last_inputs(self) -> dict[str, float]:
        return {name: self.fitted.last[name] for name in self.process.inputs}

    @property
    def horizon(self) -> float:
        return self.dt * self.steps

    @property
    def times(self) -> Vector:
        return self.fitted.end_time + self.dt * np.arange(self.steps + 1)

    def setting(self, part: str) -> dict[str, Any]:
        """A part of the fit's request, as it was resolved."""
        return cast(dict[str, Any], self.fit.result.settings[part])

    def reported(
        self, columns: Sequence[str], coefficients: int = 0, inputs: int = 0, hidden: Sequence[str] = ()
    ) -> list[str]:
        """The columns to report, if the work and the result are within the limits. The `hidden` must be asked for."""
        request, rows = self.request, self.steps + 1
        require_known("columns", request.columns or (), [*columns, *hidden])
        chosen = list(dict.fromkeys(request.columns or columns))
        if request.paths * (rows * (len(columns) + len(hidden)) + coefficients) + rows * inputs > MAX_CELLS:
            raise LimitError(
                f"The forecast's paths would hold more than the limit of {MAX_CELLS:,} numbers. "
                "Raise `dt`, shorten the `horizon` or ask for fewer `paths`."
            )
        if rows * len(chosen) * (2 + len(request.quantiles) + min(request.sample_paths, request.paths)) > MAX_REPORTED:
            raise LimitError(
                f"The forecast's result would hold more than the limit of {MAX_REPORTED:,} numbers. "
                "Raise `dt`, or ask for fewer `columns`, `quantiles` or `sample_paths`."
            )
        return chosen


@dataclass(frozen=True)
class Futures:
    """Paths × rows for each reported column, in the units of the data."""

    columns: dict[str, Matrix]
    notes: list[str] = field(default_factory=list)
    settings: dict[str, JsonValue] = field(default_factory=dict)


def read_question(fit: Fit, request: ForecastRequest) -> Question:
    saved, data = fit.details.process, fit.result.data
    if data is None:
        raise InputError("A `quadratic` fit has no dynamics to run forward. Forecast from a fit of data.")
    if saved is None:
        raise InputError(
            "This fit cannot be run forward, since its model uses a column `t` that is not its time. "
            "Rename that column and fit again."
        )
    fitted = fitted_process(saved, fit.result)
    # A record of events has no step, so the mean wait for one stands in.
    step = fitted.step or data.duration / data.rows
    listed = max((len(values) for values in request.inputs.values() if isinstance(values, list)), default=0)
    horizon = request.horizon or (listed or _DEFAULT_STEPS) * (request.dt or step)
    widening = math.ceil(horizon / step / max(listed, _MOST_DEFAULT_STEPS) * (1 - 1e-9))
    dt = request.dt or min(horizon, step * (1 if fitted.process.delays else widening))
    if fitted.process.delays and not math.isclose(dt, step, rel_tol=1e-3):
        raise InputError(f"The fit's `lags` count rows, so `dt` must be the record's own step, {step:g}.")
    if dt > horizon * (1 + 1e-9):
        raise InputError(f"`horizon` ({horizon:g}) is shorter than one step `dt` ({dt:g}).")
    return Question(request, fit, data, fitted, dt, math.ceil(horizon / dt * (1 - 1e-9)))


def require_known(field: str, given: Collection[str], known: Collection[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        choice = f"can only name {listing([*map(repr, known)], 12)}" if known else "this fit has none"
        raise InputError(f"`{field}` names {unknown[0]!r}, but {choice}.")
