"""What a request will take, estimated from its shape alone, so that a hopeless one can be refused at once.

The figures lean low: a job that is wrongly accepted meets its limits as it runs, but a wrong refusal is final.
"""

from collections.abc import Sequence
from dataclasses import replace

from driftfit.core.result.fit import FitResult
from driftfit.core.spec.data import Selection
from driftfit.core.spec.fit import FitRequest, ModelSpec
from driftfit.core.spec.model import FLOAT_BYTES, Cost
from driftfit.core.spec.simulation import SimulationSpec
from driftfit.core.spec.study import FIT_MULTIPLES, StudyRequest

FLOPS_PER_CORE = 50 * 10**9
"""A fast core's rate in matrix products, per second."""

_FLOPS_PER_SIMULATED_VALUE = 500
"""A normal draw takes as long as this many flops of a matrix product."""
_FLOPS_PER_FIT = FLOPS_PER_CORE // 500
"""No fit takes less than two milliseconds, however few its rows."""


def fit_cost(request: FitRequest, rows: int, numeric_columns: list[str]) -> Cost:
    """Of a fit to a table of this shape, or to the request's own simulation."""
    data = request.data
    if data.simulation:
        return _simulated_fit_cost(
            data.simulation, request.model if "model" in request.model_fields_set else None, data
        )
    states = data.columns or set(numeric_columns) - {data.time, data.group, *data.inputs}
    return request.model.cost(rows, len(states), len(data.inputs))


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
        one += model.cost(rows, states, len(data.inputs))
    return replace(one, flops=one.flops * request.replicates)


def batch_cost(request: FitRequest, sizes: Sequence[int], states: int, cells: int) -> Cost:
    """The size of its largest item, beside the table's `cells`, and the time of all. `sizes` are their rows."""
    inputs = len(request.data.inputs)
    largest, usual = (request.model.cost(rows, states, inputs) for rows in (max(sizes), sum(sizes) // len(sizes)))
    memory = largest.memory_bytes + cells * FLOAT_BYTES
    return replace(largest, memory_bytes=memory, flops=len(sizes) * (usual.flops + _FLOPS_PER_FIT))


def score_cost(fit: FitResult, rows: int) -> Cost:
    """Every coefficient meets every row, and each column gets a residual there."""
    columns = len(fit.data.columns) if fit.data else 0
    return Cost(memory_bytes=rows * columns * FLOAT_BYTES, flops=2 * rows * len(fit.coefficients))


def forecast_cost(paths: int, steps: int, states: int) -> Cost:
    return _drawing_cost(paths * steps, paths * (steps + 1) * states)


def _drawing_cost(steps: int, cells: int) -> Cost:
    return Cost(0, steps, cells * FLOAT_BYTES, cells * _FLOPS_PER_SIMULATED_VALUE)


def _simulated_fit_cost(spec: SimulationSpec, model: ModelSpec | None, selection: Selection) -> Cost:
    cost = simulation_cost(spec)
    if (model := model or spec.model) is None:
        return cost
    states = len(selection.columns or ()) or max(spec.cells // (cost.steps + spec.paths) - 1, 1)
    return cost + model.cost(cost.steps, states, len(selection.inputs))
