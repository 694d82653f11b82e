"""A fit in this process."""

from pathlib import Path

from driftfit.core.fitting import run_fit
from driftfit.core.runtime import Progress, Runtime
from driftfit.core.spec.data import ReadOptions
from driftfit.core.spec.fit import FitRequest
from driftfit.core.tables import Table, convert_file, open_table
from driftfit.service.console.order import Order, Outcome


def fit_here(order: Order, request: FitRequest, scratch: Path, progress: Progress) -> Outcome:
    progress(0, "reading the file")
    table = _table(order.file, scratch / "table", request.data.read)
    events = _table(order.events, scratch / "events", None)
    progress(0, "fitting")
    fit = run_fit(table, request, Runtime(progress), events, details=order.report is not None)
    if order.report is None:
        return Outcome(fit.result, None)
    progress(1, "drawing the report")
    from driftfit.service.reports import fit_report

    return Outcome(fit.result, fit_report(fit))


def _table(source: Path | None, stored: Path, options: ReadOptions | None) -> Table | None:
    """By way of the disk, so that a file may be larger than memory."""
    return None if source is None else open_table(stored, convert_file(source, stored, options))
