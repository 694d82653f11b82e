"""What is checked and settled before a job is accepted: all that needs no look at the data."""

import difflib
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from driftfit.core.cost import FLOPS_PER_CORE, fit_cost, simulation_cost, study_cost
from driftfit.core.errors import InputError
from driftfit.core.result.data import Description
from driftfit.core.spec.batch import BatchRequest
from driftfit.core.spec.data import ReadOptions
from driftfit.core.spec.fit import FitRequest
from driftfit.core.spec.forecast import ForecastRequest
from driftfit.core.spec.formula_fields import formulas_in
from driftfit.core.spec.model import Cost
from driftfit.core.spec.score import ScoreRequest
from driftfit.core.spec.simulation import SimulationSpec
from driftfit.core.spec.study import StudyRequest
from driftfit.service.documents import JobRequest
from driftfit.worker.problems import Refusal
from driftfit.worker.records.catalog import Catalog
from driftfit.worker.records.database import Record
from driftfit.worker.records.new import NewDataset
from driftfit.worker.settings import Settings

_PARSED_CHARACTERS = 20_000
"""Parsing holds up other requests. A fault in the formulas past this many characters fails the job instead."""
_MEANINGS = {"missing", "text", "date_order", "date_format", "time_zone"}
_SMALLER = "Use fewer columns, terms or steps, or a lower `polynomial`."


@dataclass(frozen=True)
class Needs:
    """The datasets and the fit that a job reads."""

    dataset: str | None = None
    events: str | None = None
    origin: str | None = None


def check_request(request: JobRequest, settings: Settings, uploaded: bool) -> None:
    """All that the request shows by itself."""
    # The formula language loads the numerical libraries, which the API can start without.
    from driftfit.core.formulas import parse
    from driftfit.core.process.derived import derived_formula

    if isinstance(request, FitRequest | ScoreRequest):
        _check_source(request, uploaded)
        settings.require("max_columns", len(request.data.table or {}), "The table has {} columns", "Leave some out.")
    formulas: list[tuple[str, Callable[[str], object]]] = [(text, parse) for text in formulas_in(request)]
    if isinstance(request, FitRequest):
        formulas += [(text, derived_formula) for text in request.derived.values()]
    characters = 0
    for formula, read in formulas:
        settings.require("max_formula_length", len(formula), "A formula has {} characters", "Shorten it.")
        if (characters := characters + len(formula)) <= _PARSED_CHARACTERS:
            read(formula)


def admit(request: JobRequest, catalog: Catalog, settings: Settings, upload: NewDataset | None, machines: int) -> Needs:
    """Checks that what the request names exists, and that the cost which it shows is within the limits."""
    needs, cost = Needs(), Cost()
    if isinstance(request, FitRequest):
        dataset = upload or (catalog.dataset(request.data.dataset) if request.data.dataset is not None else None)
        events = request.model.events_dataset
        needs = Needs(dataset.id if dataset else None, None if events is None else catalog.dataset(events).id)
        cost = _fit_cost(request, dataset, settings)
    elif isinstance(request, ScoreRequest):
        needs = _score_needs(request, catalog, upload)
    elif isinstance(request, SimulationSpec):
        cost = simulation_cost(request)
    elif isinstance(request, StudyRequest):
        cost = study_cost(request)
    if isinstance(request, StudyRequest | ForecastRequest) and request.fit is not None:
        needs = Needs(origin=require_result(catalog.job(request.fit), "fit").id)
    require_affordable(cost, settings, machines)
    return needs


def read_options(request: FitRequest | ScoreRequest, catalog: Catalog) -> ReadOptions:
    """For its upload. Unless a score states any, the cells mean what those of the fit's own file did."""
    if isinstance(request, ScoreRequest) and request.data.read is None:
        dataset = require_result(catalog.job(request.fit), "fit").dataset
        with suppress(Refusal):  # The fit had no dataset, or it has been deleted.
            first = ReadOptions.model_validate_json(catalog.dataset(dataset or "").options or "{}")
            return ReadOptions(**first.model_dump(include=_MEANINGS))
    return request.data.read or ReadOptions()


def needs_weighing(request: JobRequest, needs: Needs) -> bool:
    """Whether its cost shows only in the result of a fit, or in how a table splits."""
    return needs.origin is not None or (isinstance(request, BatchRequest) and request.data.simulation is None)


def require_affordable(cost: Cost, settings: Settings, machines: int) -> None:
    settings.require("max_simulation_steps", cost.steps, "The simulation has {} steps", "Raise `dt` or cut `horizon`.")
    settings.require("max_candidates", cost.candidates, "The model has {} candidates", _SMALLER)
    settings.require("max_job_memory_bytes", cost.memory_bytes, "The job would need about {} bytes", _SMALLER)
    seconds = cost.flops // (FLOPS_PER_CORE * settings.cores * machines)
    settings.require("max_job_seconds", seconds, "The job would take at least {} seconds", _SMALLER)


def require_result(job: Record, *kinds: str) -> Record:
    if job.kind not in kinds:
        raise Refusal(409, "wrong-kind", f"Job {job.id} is a {job.kind}; this needs a {' or a '.join(kinds)}.")
    if job.status != "succeeded":
        raise Refusal(409, "no-result", f"Job {job.id} has no result: its status is {job.status}, not succeeded.")
    return job


def with_seed(document: dict[str, Any], request: JobRequest) -> dict[str, Any]:
    """A seed that is drawn now makes every attempt at the job give the same answer."""
    if isinstance(request, FitRequest):
        if (simulation := request.data.simulation) is None:
            return document
        data = document["data"]
        return document | {"data": data | {"simulation": with_seed(data["simulation"], simulation)}}
    if isinstance(request, ScoreRequest):
        return document
    inherited = isinstance(request, StudyRequest) and request.simulation and request.simulation.seed is not None
    return document if inherited or request.seed is not None else document | {"seed": secrets.randbits(48)}


def _check_source(request: FitRequest | ScoreRequest, uploaded: bool) -> None:
    data = request.data
    given = [f"`data.{name}`" for name in ("dataset", "table", "simulation") if getattr(data, name, None) is not None]
    given += ["an uploaded file"] * uploaded
    if isinstance(request, FitRequest) and not request.model.takes_data:
        if given:
            raise InputError(f"A `{request.model.kind}` model takes no data; leave out {given[0]}.")
    elif isinstance(request, FitRequest) and not given:
        raise InputError(
            "The request has no data. Upload a file with `curl -F file=@data.csv`, "
            "or give `data.dataset`, `data.table` or `data.simulation`."
        )
    if len(given) > 1:
        raise InputError(f"The request has both {given[0]} and {given[1]}; give one source of data.")
    if data.read is not None and not uploaded and data.table is None:
        raise InputError("`data.read` is for a file or a `table` that comes with the request; leave it out.")


def _score_needs(request: ScoreRequest, catalog: Catalog, upload: NewDataset | None) -> Needs:
    fit, data = require_result(catalog.job(request.fit), "fit"), request.data
    events = None if data.events is None else catalog.dataset(data.events).id
    if events and not fit.events:
        raise InputError("`data.events` is for a fit that had a dataset of `events`, and this had none. Leave it out.")
    if not upload and data.dataset is None and data.table is None:
        return Needs(_still_there(fit.dataset, catalog), events or _still_there(fit.events, catalog), fit.id)
    if fit.events and not events:
        raise InputError("The fit had a dataset of `events`. Name the one that goes with these rows in `data.events`.")
    dataset = upload or (None if data.dataset is None else catalog.dataset(data.dataset))
    return Needs(dataset.id if dataset else None, events, fit.id)


def _still_there(dataset: str | None, catalog: Catalog) -> str | None:
    try:
        return dataset and catalog.dataset(dataset).id
    except Refusal:
        detail = f"The fit's own dataset {dataset} has been deleted. Upload the rows, or name others in `data.dataset`."
        raise Refusal(404, "not-found", detail) from None


def _fit_cost(request: FitRequest, dataset: NewDataset | Record | None, settings: Settings) -> Cost:
    if dataset:
        description = Description.model_validate_json(dataset.description)
        _check_columns(request, description)
        rows, numeric = description.rows, [column.name for column in description.columns if column.type == "number"]
    else:
        table = request.data.table or {}
        rows = max(map(len, table.values()), default=0)
        numeric = [name for name, cells in table.items() if cells and not isinstance(cells[0], str)]
    simulation = request.data.simulation
    if isinstance(request, BatchRequest) and (simulation is None or request.each == "column"):
        # No item is a fit of the whole table.
        return simulation_cost(simulation) if simulation else Cost()
    return fit_cost(request, rows, numeric)


def _check_columns(request: FitRequest, description: Description) -> None:
    data, model = request.data, request.model
    named: dict[str, Iterable[str | None]] = {"data.time": [data.time], "data.group": [data.group]}
    # The variables of a long table are not among its columns: they are text in one of them.
    may_be_long = any([data.names_from, data.values_from, *(column.type == "text" for column in description.columns)])
    if not may_be_long:
        named |= {"data.columns": data.columns or [], "data.inputs": data.inputs}
    # In a batch over columns, the model's name for its column stands for each of them.
    if not (isinstance(request, BatchRequest) and request.each == "column"):
        named |= {f"model.{field}": names for field, names in model.named_columns(may_be_long).items()}
    present = [column.name for column in description.columns]
    known = set(present)
    for field, names in named.items():
        for name in names:
            if name is not None and name not in known:
                nearest = ", ".join(map(repr, difflib.get_close_matches(name[:100], present, n=8, cutoff=0)))
                raise InputError(f"`{field}` names {name[:100]!r}, which is not a column. The closest are {nearest}.")
