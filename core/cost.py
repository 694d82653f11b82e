"""What a request will take, estimated from its shape alone, so that a hopeless one can be refused at once.

The figures lean low: a job that is wrongly accepted meets its limits as it runs, but a wrong refusal is final.
"""

import math
from dataclasses import dataclass, replace

from driftfit.core.result.fit import FitResult
from driftfit.core.spec.data import Selection
from driftfit.core.spec.dictionary import DictionaryModel
from driftfit.core.spec.fit import FitRequest, ModelSpec
from driftfit.core.spec.point_process import CoxModel
from driftfit.core.spec.quadratic import QuadraticModel
from driftfit.core.spec.simulation import SimulationSpec
from driftfit.core.spec.study import FIT_MULTIPLES, StudyRequest

FLOPS_PER_CORE = 50 * 10**9
"""A fast core's rate in matrix products, per second."""

_FLOAT_BYTES = 8
_SQUARE_MATRICES = 16
_BYTES_PER_CANDIDATE = 100
_FLOPS_PER_SIMULATED_VALUE = 500
"""A normal draw takes as long as this many flops of a matrix product."""


@dataclass(frozen=True)
class Cost:
    """Integers, because a request can ask for more than a float holds."""

    candidates: int = 0
    steps: int = 0
    memory_bytes: int = 0
    flops: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.candidates + other.candidates,
            self.steps + other.steps,
            self.memory_bytes + other.memory_bytes,
            self.flops + other.flops,
        )


def fit_cost(request: FitRequest, rows: int, numeric_columns: list[str]) -> Cost:
    """Of a fit to a table of this shape, or to the request's own simulation."""
    data = request.data
    if data.simulation:
        return _simulated_fit_cost(
            data.simulation, request.model if "model" in request.model_fields_set else None, data
        )
    states = data.columns or set(numeric_columns) - {data.time, data.group, *data.inputs}
    return _model_cost(request.model, rows, len(states), len(data.inputs))


def simulation_cost(spec: SimulationSpec) -> Cost:
    return _drawing_cost(min(spec.steps * spec.paths, spec.cells), spec.cells)


def study_cost(request: StudyRequest) -> Cost:
    """The size of its largest replicate, and the time of all replicates at that size."""
    if (largest := request.largest_simulation) is None:
        return Cost()
    one = _simulated_fit_cost(largest, request.model, Selection())
    return replace(one, flops=one.flops * request.replicates)


def study_of_fit_cost(request: StudyRequest, fit: FitResult) -> Cost:
    """The same where the process is a fitted one, whose records grow from the size of the fit's own."""
    if (data := fit.data) is None:
        return Cost()
    sweep, growth = request.sweep, FIT_MULTIPLES[-1]
    if sweep and sweep.horizon:
        growth = max(sweep.horizon) * data.trajectories / data.duration
    elif sweep:
        growth = (data.step or 0) / min(sweep.dt) if sweep.dt else 1
    rows, states = int(min(data.rows * growth, 1e200)), len(data.columns)
    one = _drawing_cost(rows, rows * (states + 1))
    # A sweep over `candidates` may fit only a few of the model's.
    if not (sweep and sweep.candidates):
        model = request.model or FitRequest.model_validate({"model": fit.settings["model"]}).model
        one += _model_cost(model, rows, states, len(data.inputs))
    return replace(one, flops=one.flops * request.replicates)


def _drawing_cost(steps: int, cells: int) -> Cost:
    return Cost(0, steps, cells * _FLOAT_BYTES, cells * _FLOPS_PER_SIMULATED_VALUE)


def _simulated_fit_cost(spec: SimulationSpec, model: ModelSpec | None, selection: Selection) -> Cost:
    cost = simulation_cost(spec)
    if (model := model or spec.model) is None:
        return cost
    states = len(selection.columns or ()) or max(spec.cells // (cost.steps + spec.paths) - 1, 1)
    return cost + _model_cost(model, cost.steps, states, len(selection.inputs))


def _model_cost(model: ModelSpec, rows: int, states: int, inputs: int) -> Cost:
    """Zero where the number of parameters shows only in the formulas or the data."""
    match model:
        case DictionaryModel():
            return _dictionary_cost(model, rows, states, inputs)
        case QuadraticModel():
            return _dense_cost(len(model.names), len(model.names))
        case CoxModel(intensity=None):
            return _dense_cost(states, rows)
    return Cost()


def _dense_cost(parameters: int, rows: int) -> Cost:
    return Cost(parameters, 0, 4 * parameters**2 * _FLOAT_BYTES, 2 * rows * parameters**2)


def _dictionary_cost(model: DictionaryModel, rows: int, states: int, inputs: int) -> Cost:
    monomials = 0 if model.polynomial is None else math.comb(states + inputs + model.polynomial, model.polynomial)
    terms, shared = monomials + len(model.terms), len(model.shared)
    candidates = states * terms + shared
    # Shared fields differ from one equation to the next, so each equation then has sums of its own.
    own_sums = states if shared else 1
    width = terms + shared
    return Cost(
        candidates=candidates,
        memory_bytes=(_SQUARE_MATRICES + own_sums) * width**2 * _FLOAT_BYTES + candidates * _BYTES_PER_CANDIDATE,
        flops=2 * rows * width * (3 * width * own_sums + 2 * states),
    )
