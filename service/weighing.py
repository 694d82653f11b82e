"""The cost of a job that only a fit's result or a table shows, and what must fail there. It runs in a helper."""

from driftfit.core.batches import split
from driftfit.core.cost import batch_cost, forecast_cost, score_cost
from driftfit.core.errors import InputError
from driftfit.core.forecasts.question import read_question, require_known
from driftfit.core.result.data import Description
from driftfit.core.result.fit import Fit, FitResult
from driftfit.core.spec.batch import BatchRequest
from driftfit.core.spec.forecast import ForecastRequest
from driftfit.core.spec.model import Cost
from driftfit.core.spec.score import ScoreRequest
from driftfit.core.tables import Table, as_table
from driftfit.core.tables.table import listed


def weigh_forecast(request: ForecastRequest, fit: Fit) -> Cost:
    question = read_question(fit, request)
    question.reported(question.recorded, hidden=question.hidden)
    require_known("inputs", request.inputs, question.process.inputs)
    require_known("initial", request.initial, question.states)
    return forecast_cost(request.paths, question.steps, len(question.states))


def weigh_score(request: ScoreRequest, fit: FitResult, stored: Description | None) -> Cost:
    """`stored` describes the dataset that the job reads, if it reads one."""
    if fit.data is None:
        raise InputError("A `quadratic` fit has no rows to predict. Score a fit of data.")
    if stored is None:
        return score_cost(fit, max(map(len, (request.data.table or {}).values()), default=fit.data.rows))
    present = {column.name: column.type for column in stored.columns}
    absent = [name for name in (*fit.data.columns, *fit.data.inputs) if name not in present]
    # The variables of a long table are not among its columns.
    if absent and not ("text" in present.values() or _was_long(fit) or request.data.names_from):
        raise InputError(f"The rows to score lack {listed(absent)}, which the fit has. They have {listed([*present])}.")
    return score_cost(fit, 0 if absent else stored.rows)


def weigh_batch(request: BatchRequest, table: Table | None, events: Table | None) -> Cost:
    found = split(table or as_table(request.data.table, request.data.read), request, events)
    panel = found.panel
    states = 1 if panel.series else len({*panel.shared} - {*panel.axes.names, *request.data.inputs})
    return batch_cost(request, found.sizes.tolist(), states, panel.table.rows * (len(panel.shared) + len(panel.series)))


def _was_long(fit: FitResult) -> bool:
    selection = fit.settings["data"]
    return isinstance(selection, dict) and bool(selection.get("names_from"))
