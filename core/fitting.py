"""One way through: table → model → quadratic loss → pre-estimate → penalty path → choice → refit → intervals."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pydantic_core import from_json

from driftfit.core import simulation
from driftfit.core.arrays import Arrays, single_threaded_blas
from driftfit.core.assembly import assemble
from driftfit.core.checks.truth import truth_errors
from driftfit.core.errors import InputError
from driftfit.core.models import dictionary, hawkes
from driftfit.core.models.contract import Model, Task
from driftfit.core.models.families import FAMILIES
from driftfit.core.result.fit import Fit
from driftfit.core.runtime import Runtime
from driftfit.core.selection import bridge
from driftfit.core.selection.screening import screen
from driftfit.core.selection.selector import Selector
from driftfit.core.spec.data import Selection
from driftfit.core.spec.fit import FitRequest
from driftfit.core.tables import Table, as_table

_SIMULATION_SHARE = 0.5


def fit_in_memory(table: Any, spec: Mapping[str, Any], events: Any) -> dict[str, Any]:
    request = FitRequest.model_validate(spec)
    if request.data.dataset is not None:
        raise InputError("`data.dataset` names a dataset of a running service. In Python, pass the table itself.")
    table, events = (None if each is None else as_table(each, request.data.read) for each in (table, events))
    # By way of JSON, so that what is not finite becomes None as it does in the service's reply.
    result: dict[str, Any] = from_json(run_fit(table, request, events=events, details=False).result.model_dump_json())
    return result


def run_fit(
    table: Table | None,
    request: FitRequest,
    runtime: Runtime | None = None,
    events: Table | None = None,
    details: bool = True,
) -> Fit:
    """Fits the table, or else the request's own `data.table` or `data.simulation`."""
    runtime, data = runtime or Runtime(), request.data
    sources = sum(source is not None for source in (table, data.table, data.simulation))
    if sources != request.model.takes_data:
        raise InputError(
            f"A `{request.model.kind}` model takes no `data`."
            if not request.model.takes_data
            else "A fit needs exactly one source of data: a file, `data.dataset`, `data.table` or `data.simulation`."
        )
    if data.simulation is not None:
        return _fit_simulation(request, runtime, details)
    if data.table is not None:
        # Other workers cannot open a table that is not stored.
        table, runtime = as_table(data.table, data.read), replace(runtime, scatter=None)
    return fit_model(prepare_model(table, request, runtime, events, details), request, runtime, details)


def prepare_model(
    table: Table | None, request: FitRequest, runtime: Runtime, events: Table | None = None, details: bool = True
) -> Model:
    with single_threaded_blas():
        return FAMILIES[request.model.kind].read(_task(table, request, runtime, events, details))


def fit_model(model: Model, request: FitRequest, runtime: Runtime, details: bool = True) -> Fit:
    with single_threaded_blas():
        runtime.progress(0.9, "selecting terms")
        selector = Selector(model, request.estimator)
        choice = selector.choose()
        runtime.progress(0.95, "computing intervals")
        return assemble(model, request, selector, choice, details)


def fit_part(table: Table, request: FitRequest, part: Arrays, runtime: Runtime) -> Arrays:
    """What `Runtime.scatter` runs on another worker."""
    with single_threaded_blas():
        return dictionary.compute_part(_task(table, request, runtime, None, False), part)


def request_for(simulated: simulation.Simulated, request: FitRequest) -> FitRequest:
    """The request, with what it leaves unsaid about the model and the columns taken from the simulation."""
    stated = {name: getattr(request.data, name) for name in request.data.model_fields_set & set(Selection.model_fields)}
    data = request.data.model_copy(update={**dict(simulated.selection), **stated})
    model = request.model if "model" in request.model_fields_set else simulated.model
    return request.model_copy(update={"data": data, "model": model})


def warm_up() -> None:
    """Runs every compiled loop once, so that no job waits for compilation."""
    walk = np.random.default_rng(0).standard_normal((2, 200)).cumsum(axis=1)
    table = as_table({"x": walk[0], "y": walk[1]})
    run_fit(table, FitRequest())
    bridge.warm_up()
    hawkes.warm_up()


def _fit_simulation(request: FitRequest, runtime: Runtime, details: bool) -> Fit:
    assert request.data.simulation is not None
    simulated = simulation.simulate(request.data.simulation, runtime.stage(0, _SIMULATION_SHARE))
    request, runtime = request_for(simulated, request), replace(runtime.stage(_SIMULATION_SHARE, 1), scatter=None)
    model = prepare_model(simulated.table, request, runtime, simulated.events, details)
    fit, truth = (
        fit_model(model, request, runtime, details),
        simulated.truth_for(model.process, request.model, request.data),
    )
    additions = {
        "truth": None if truth is None else truth_errors(fit.result, truth),
        "settings": fit.result.settings | {"simulation": simulated.settings},
    }
    return fit.model_copy(update={"result": fit.result.model_copy(update=additions)})


def _task(table: Table | None, request: FitRequest, runtime: Runtime, events: Table | None, details: bool) -> Task:
    return Task(request, table, runtime, partial(screen, request.estimator), events, details)
