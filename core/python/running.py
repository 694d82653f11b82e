"""Each entry of `driftfit.core`: from a caller's tables and dicts to a result."""

from collections.abc import Mapping
from typing import Any

from driftfit.core.batches import run_batch
from driftfit.core.errors import InputError
from driftfit.core.fitting import run_fit
from driftfit.core.forecasts import run_forecast
from driftfit.core.python.results import BatchDict, FitDict, ForecastDict, ScoreDict, SimulationDict
from driftfit.core.result.documents import as_document
from driftfit.core.scores import Origin, run_score
from driftfit.core.simulation import simulate
from driftfit.core.spec.batch import BatchRequest
from driftfit.core.spec.data import ReadOptions
from driftfit.core.spec.fit import FitRequest
from driftfit.core.spec.forecast import ForecastRequest
from driftfit.core.spec.score import ScoreRequest
from driftfit.core.spec.simulation import SimulationSpec
from driftfit.core.spec.validation import validated
from driftfit.core.tables import Table, as_table


def fit_in_memory(table: Any, spec: Mapping[str, Any], events: Any) -> FitDict:
    request = validated(FitRequest, spec)
    _refuse_dataset("data.dataset", request.data.dataset)
    table, events = _tables(request.data.read, table, events)
    return FitDict.of(request, run_fit(table, request, events=events, details=False))


def forecast_in_memory(fitted: FitDict, spec: Mapping[str, Any]) -> ForecastDict:
    fit, request = _origin(fitted).fit, validated(ForecastRequest, _without_job(spec))
    return ForecastDict(as_document(run_forecast(fit, request)))


def score_in_memory(fitted: FitDict, table: Any, spec: Mapping[str, Any], events: Any) -> ScoreDict:
    origin, request = _origin(fitted), validated(ScoreRequest, _without_job(spec))
    data, own = request.data, origin.request.data
    _refuse_dataset("data.dataset", data.dataset)
    _refuse_dataset("data.events", data.events)
    if table is not None and data.table is not None:
        raise InputError("There are two sources of data, the table and `data.table`. Leave one out.")
    if origin.fit.result.data and all(each is None for each in (table, data.table, own.table, own.simulation)):
        raise InputError("A fit does not keep its table. Pass the rows to score: score(fitted, table).")
    table, events = _tables(data.read or own.read, table, events)
    return ScoreDict.of(run_score(Origin(origin.request, origin.fit, events=events), request, table, events))


def simulate_in_memory(spec: Mapping[str, Any]) -> SimulationDict:
    return SimulationDict.of(simulate(validated(SimulationSpec, spec)))


def batch_in_memory(table: Any, spec: Mapping[str, Any], events: Any) -> BatchDict:
    request = validated(BatchRequest, spec)
    _refuse_dataset("data.dataset", request.data.dataset)
    table, events = _tables(request.data.read, table, events)
    return BatchDict(as_document(run_batch(table, request, events=events)))


def _origin(fitted: object) -> Origin:
    if not (isinstance(fitted, FitDict) and hasattr(fitted, "fit")):
        raise InputError(
            "The first argument must be what `driftfit.core.fit` returned. A plain dict or its JSON lacks the fitted"
            " process: to keep a fit for later, pickle it."
        )
    return Origin(fitted.request, fitted.fit)


def _without_job(spec: Any) -> Any:
    """A request names its fit by the id of a job, and here there is none."""
    return {**spec, "fit": ""} if isinstance(spec, Mapping) else spec


def _refuse_dataset(field: str, dataset: str | None) -> None:
    if dataset is not None:
        raise InputError(f"`{field}` names a dataset of a running service. In Python, pass the table itself.")


def _tables(options: ReadOptions | None, *sources: Any) -> list[Table | None]:
    return [None if each is None else as_table(each, options) for each in sources]
