"""Tables that would fit as they stand, but most likely not as they were meant."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from driftfit.core.errors import InputError
from driftfit.core.result.data import Column
from driftfit.core.tables.reading.layout import is_value
from driftfit.core.tables.table import Table, shown, spans

_HEAD = 2000
_FEW_ROWS = 20
_DATE_LIKE = r"(?:^|\D)(?:19|20)\d\d(?:\D|\d{4}\D|$)|\d:\d\d"
_NINES = re.compile(r"-9{2,}(\.9+)?|9{3,}(\.9+)?|99\.9+")


def require_time_to_be_absent(table: Table, states: Sequence[str], chosen: bool) -> None:
    """Before a row is taken for a unit of time. `chosen` says that the request named the states."""
    first, rows = table.columns[0], min(table.rows, _HEAD)
    sideways = False
    by_rows = "or give `dt` if each row is one step"
    if first.type == "text":
        cells = table.cells.slice([first.name], 0, rows).to_series().drop_nulls()
        distinct = cells.n_unique() == len(cells) > 2
        if distinct and cells.str.contains(_DATE_LIKE).all() and _alike(cells):
            raise InputError(
                f"Column {shown(first.name)} seems to hold times, such as {shown(cells[0])}, in an unknown spelling. "
                f"Give their pattern in the read option `date_format`, {by_rows}."
            )
        sideways = distinct and len(states) > 3 and all(map(is_value, states))
    if sideways or (not chosen and table.rows < _FEW_ROWS and len(states) > 4 * table.rows):
        raise InputError(
            f"The table has {table.rows:,} rows and {len(table.columns):,} columns, and time seems to run across it. "
            f"Transpose it, so that each variable is a column, {by_rows}."
        )
    if not chosen and len(states) > 1 and states[0] in ("x1", "column_1") and only_rises(table, states[0]):
        raise InputError(f"Column {shown(states[0])} only rises. If it is time, name it in `time`, {by_rows}.")


def only_rises(table: Table, name: str) -> bool:
    (values,) = table.cells.views([name], 0, min(table.rows, _HEAD))
    return len(values) >= _FEW_ROWS and bool((values[1:] > values[:-1]).all())


def _alike(cells: pl.Series) -> bool:
    """Dates are about as long as each other, and short. Remarks that mention a year are not."""
    lengths = cells.str.len_chars().to_numpy()
    return bool(lengths.max() <= min(2 * lengths.min(), 60))


def require_times(table: Table, time: Column, names: Sequence[str]) -> None:
    """A date that stands once above its rows, as merged cells leave it, would cost all the others."""
    timed = table.rows - time.missing
    if names and 2 * timed <= table.rows - max(table.by_name[name].missing for name in names):
        raise InputError(
            f"Column {shown(time.name)} gives a time for only {timed:,} of {table.rows:,} rows. Fill in the others, "
            "or give `dt` if each row is one step."
        )


def refuse_placeholders(table: Table, names: Sequence[str]) -> None:
    """Instruments write -999 and the like for no value, and one such cell would decide the whole fit."""
    for name in names:
        column = table.by_name[name]
        for extreme in (column.minimum, column.maximum):
            if extreme and _NINES.fullmatch(f"{extreme:.7g}") and _stands_apart(table, name, extreme):
                raise InputError(
                    f"Column {shown(name)} holds {extreme:.7g}, far from all its other values. If that means no value, "
                    "list it in the read option `missing`. If it is a measurement, set `detect` to false."
                )


def _stands_apart(table: Table, name: str, extreme: float) -> bool:
    low, high = np.inf, -np.inf
    for span in spans(table.rows, 1):
        (values,) = table.cells.views([name], *span)
        others = values[np.isfinite(values) & (values != extreme)]
        low, high = others.min(initial=low), others.max(initial=high)
    return bool(0 < high - low < max(low - extreme, extreme - high))
