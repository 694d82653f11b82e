"""Fits one item, and scores it on the rows that follow. Whatever goes wrong stays in its row."""

import logging
import re

import polars as pl

from driftfit.core.batches.item import Item
from driftfit.core.batches.rows import fit_fields
from driftfit.core.errors import InputError
from driftfit.core.fitting import run_fit
from driftfit.core.result.batch import Row
from driftfit.core.result.data import Reading
from driftfit.core.runtime import Runtime
from driftfit.core.scores import Origin, run_score
from driftfit.core.spec.fit import Data, FitRequest
from driftfit.core.spec.score import ScoredData, ScoreRequest
from driftfit.core.tables import Table
from driftfit.core.tables.profile import in_memory
from driftfit.core.tables.table import shown

_ROW_NUMBER = re.compile(r"(?:(?<=in row )|(?<=at row )|(?<=in rows )|(?<=\d and ))\d+(?:,\d{3})*(?=[,.]| and )")


def item_row(item: Item, request: FitRequest, runtime: Runtime) -> Row:
    """The `request` says all but what the data are."""
    order = item.order
    request = request.model_copy(update={"data": Data(**dict(order.selection))})
    try:
        if order.error:
            return order.label | {"status": "failed", "error": order.error}
        table, events = _table(item.frame), None if item.events is None else _table(item.events)
        fit = run_fit(table, request, runtime, events, details=False)
    except Exception as error:
        return order.label | {"status": "failed", "error": _message(error, item)}
    row = order.label | {"status": "succeeded", "error": None} | fit_fields(fit.result)
    return row | _held_out(Origin(request, fit, table, events), item, runtime)


def _held_out(origin: Origin, item: Item, runtime: Runtime) -> Row:
    if item.order.held_out is None:
        return {}
    start, end = item.order.held_out
    request = ScoreRequest(fit="", data=ScoredData(start=start, end=end))
    try:
        score = run_score(origin, request, runtime=runtime, details=False).result
    except Exception as error:
        return {"held_out.error": _message(error, item)}
    return {
        "held_out.log_likelihood": score.log_likelihood,
        "held_out.observations": score.observations,
        "held_out.error": None,
    }


def _table(frame: pl.DataFrame) -> Table:
    return in_memory(frame.rechunk(), Reading(format="memory"), {})


def _message(error: Exception, item: Item) -> str:
    """With the names and the row numbers of the whole table."""
    if isinstance(error, MemoryError):
        return "The fit ran out of memory. Use fewer columns or candidates."
    if not isinstance(error, InputError):
        logging.getLogger("driftfit").error("unexpected error in %s of a batch", item.order.label, exc_info=error)
        return "An unexpected error occurred. The log has the details."
    message, source = str(error), item.source
    if isinstance(column := item.order.label.get("column"), str):
        message = message.replace(f"olumn {shown(item.frame.columns[-1])}", f"olumn {shown(column)}")

    def renumbered(found: re.Match[str]) -> str:
        row = int(found[0].replace(",", ""))
        return f"{source[row - 1] + 1:,}" if source is not None and 0 < row <= len(source) else found[0]

    return _ROW_NUMBER.sub(renumbered, message) if re.search(r"(in|at) rows? \d", message) else message
