"""From the values of a time column to time in the user's unit."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from driftfit.core.arrays import Indices, Vector
from driftfit.core.errors import InputError
from driftfit.core.result.data import Column, DataSummary
from driftfit.core.spec.data import Selection
from driftfit.core.tables.table import Table, shown, spans

Dates = NDArray[np.datetime64]

DAY = 86_400e6
MICROSECONDS = {"millisecond": 1e3, "second": 1e6, "minute": 60e6, "hour": 3600e6, "day": DAY, "week": 7 * DAY}
MICROSECONDS |= {"month": 365.25 * DAY / 12, "year": 365.25 * DAY}
_BUSINESS_DAYS = {"day": 1, "week": 5, "month": 21, "year": 252}
_BUSINESS_LABELS = {unit: f"{unit} of {days} business days" for unit, days in _BUSINESS_DAYS.items()}
_BUSINESS_LABELS["day"] = "business day"
BUSINESS_DAYS_IN = {label: _BUSINESS_DAYS[unit] for unit, label in _BUSINESS_LABELS.items()}
"""By a summary's `time_unit`."""
_MONTHS = {"month": 1, "year": 12}
LONGEST_HOLIDAY = 6
"""A longer run of absent weekdays is a gap in the record."""


@dataclass(frozen=True)
class Clock:
    """Counts `ticks` from a column's values; `unit` is `ticks_per_unit` of them."""

    unit: str
    origin: str | None = None
    ticks: Callable[[Vector], Vector] = np.asarray
    ticks_per_unit: float = 1.0

    def dated(self, table: Table, column: Column | None, row: int) -> tuple[str | None, float | None]:
        """The date of a row and its time, where times are dates."""
        if self.origin is None or column is None:
            return None, None
        (moment,) = table.cells.views([column.name], row, row + 1)
        return iso(moment[0]), float(self.ticks(moment)[0]) / self.ticks_per_unit


def make_clock(table: Table, column: Column | None, selection: Selection) -> Clock:
    """The clock of a table whose rows are in order."""
    dated = column is not None and column.type != "number"
    if selection.calendar and (column is None or column.type != "datetime" or selection.dt is not None):
        raise InputError("`calendar` needs a time column of dates, and no `dt`. Name one in `time`, or leave it out.")
    if column is None and selection.reverse_time:
        raise InputError("`reverse_time` needs a time column. Name it in `time`.")
    if selection.dt is not None or column is None:
        return Clock(selection.time_unit or ("row" if selection.dt is None else "that of dt"))
    sign = -1.0 if selection.reverse_time else 1.0
    if not dated:
        return Clock(selection.time_unit or f"that of column {shown(column.name)}", ticks=lambda values: sign * values)

    first, typical = _first_and_step(table, column)
    origin = iso(first) if column.type == "datetime" else None
    if selection.calendar is None:
        fitting = (unit for unit, least in (("year", 28 * DAY), ("day", 0.9 * DAY)) if typical >= least)
        short = "hour" if typical >= 3600e6 else "minute" if typical >= 60e6 else "second"
        unit: str = selection.time_unit or next(fitting, short)
        return Clock(unit, origin, lambda values: sign * (values - first), MICROSECONDS[unit])

    monthly = selection.calendar == "months"
    lengths = _MONTHS if monthly else _BUSINESS_DAYS
    unit = selection.time_unit or ("year" if monthly else "day")
    if unit not in lengths:
        raise InputError(f"With calendar {selection.calendar!r}, `time_unit` must be one of {', '.join(lengths)}.")
    # Whole steps from the first date, to the nearest: months may be dated by either end, and midnight is local.
    count = (lambda since: np.rint(since / MICROSECONDS["month"])) if monthly else _business_days(table, column, first)
    label = unit if monthly else _BUSINESS_LABELS[unit]
    return Clock(label, origin, lambda values: sign * count(values - first), lengths[unit])


def calendar_periods(data: DataSummary) -> list[float]:
    """A year, a week and a day in the record's unit of time, where that is one of the calendar's."""
    if data.time_unit in MICROSECONDS:
        return [MICROSECONDS[period] / MICROSECONDS[data.time_unit] for period in ("year", "week", "day")]
    return []


def suited_calendar(data: DataSummary) -> str | None:
    """The calendar in which the unequal steps between the record's dates may be equal ones."""
    if data.time_origin is None or data.regular or not data.step:
        return None
    days = data.step * MICROSECONDS.get(data.time_unit, 0) / DAY
    return "business_days" if 0.9 < days < 1.1 else "months" if 27 < days < 93 else None


def business_steps(earlier: Dates, later: Dates) -> Indices:
    """From dates of a record to the next ones: one, and the weekdays of any stretch too long to be a holiday."""
    absent = np.busday_count(earlier + 1, later)
    return 1 + np.where(absent > LONGEST_HOLIDAY, absent, 0)


def window(column: Column | None, selection: Selection) -> tuple[float, float]:
    """The least and the greatest value of the time column to keep."""
    low = -np.inf if selection.start is None else _bound(column, selection.start, "start")
    high = np.inf if selection.end is None else _bound(column, selection.end, "end")
    if low > high:
        raise InputError(f"`start` ({selection.start}) is above `end` ({selection.end}). Exchange them.")
    return low, high


def iso(microseconds: float) -> str:
    return str(np.datetime_as_string(np.datetime64(int(microseconds), "us"), unit="auto"))


def time_text(column: Column, value: float) -> str:
    """A value of the time column, for a message."""
    if column.type == "datetime":
        return iso(value)
    return f"{value / 1e6:.12g} s" if column.type == "duration" else f"{value:.12g}"


def _bound(column: Column | None, bound: float | str, field: str) -> float:
    kind = "number" if column is None else column.type
    text = f"{bound:g}" if isinstance(bound, float) and kind == "datetime" else str(bound)
    try:
        if kind != "datetime":
            return float(bound) * (1e6 if kind == "duration" else 1)
        if len(text) > len("2024-01-31"):
            moment = datetime.fromisoformat(text)
            return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6)
        if len(text.partition("-")[0]) != len("2024"):
            raise ValueError(text)
        # A year, a month or a day lasts until the next one starts.
        period = np.datetime64(text) + (field == "end")
        return float(period.astype("datetime64[us]").astype(np.int64)) - (field == "end")
    except (ValueError, OverflowError):
        wanted = "an ISO date such as 2024-01-31" if kind == "datetime" else "a number"
        raise InputError(f"`{field}` is {shown(text)}, but the times need {wanted}.") from None


def _first_and_step(table: Table, column: Column) -> tuple[float, float]:
    first, typical = np.inf, 0.0
    for start, stop in spans(table.rows, 1):
        (values,) = table.cells.views([column.name], start, stop)
        values = values[~np.isnan(values)]
        first = values.min(initial=first)
        steps = np.abs(np.diff(values))
        if not typical and steps.any():
            typical = float(np.median(steps[steps > 0]))
    return float(first), typical


def _business_days(table: Table, column: Column, first: float) -> Callable[[Vector], Vector]:
    """Counts the table's own dates."""
    blocks = (table.cells.views([column.name], *span)[0] for span in spans(table.rows, 1))
    days = np.unique(np.concatenate([np.unique(np.rint((block - first) / DAY)) for block in blocks]))
    days = days[~np.isnan(days)]
    dates = (days + first // DAY).astype(np.int64).astype("datetime64[D]")
    counts = np.r_[0.0, np.cumsum(business_steps(dates[:-1], dates[1:]))]
    return lambda since: counts[np.searchsorted(days, np.rint(since / DAY))]
