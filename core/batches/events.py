"""The events of each item, where a model has a second table of their times."""

from functools import cached_property

import numpy as np
import polars as pl

from driftfit.core.arrays import Vector
from driftfit.core.errors import InputError
from driftfit.core.spec.data import Selection
from driftfit.core.tables import Table, event_times
from driftfit.core.tables.long_form import as_labels
from driftfit.core.tables.roles import Axes
from driftfit.core.tables.table import as_numbers, shown


class EventSource:
    """Sorted or partitioned once. `axes` are those of the first table, whose names the events may share."""

    def __init__(self, table: Table, axes: Axes) -> None:
        time, group = (
            column.name if column and column.name in table.by_name else None for column in (axes.time, axes.group)
        )
        if axes.group and group is None:
            raise InputError(
                f"Each event must say to which group it belongs. Give the `events` a column {shown(axes.group.name)}."
            )
        self._table, self._group = table, group
        self._time = event_times(table, Selection(time=time, group=group, restarts=False)).summary.time or ""

    def of_group(self, label: str) -> pl.DataFrame:
        return self._by_label.get((label,), self._frame.clear())

    def between(self, first: float, last: float) -> pl.DataFrame:
        """By the values that were saved."""
        frame, moments = self._by_time
        return frame[int(np.searchsorted(moments, first)) : int(np.searchsorted(moments, last, "right"))]

    @cached_property
    def _frame(self) -> pl.DataFrame:
        return self._table.cells.slice([self._time, *filter(None, [self._group])], 0, self._table.rows).fill_nan(None)

    @cached_property
    def _by_label(self) -> dict[tuple[object, ...], pl.DataFrame]:
        return dict(self._frame.group_by(as_labels(self._frame.to_series(1)).alias(f"{self._time} {self._group}")))

    @cached_property
    def _by_time(self) -> tuple[pl.DataFrame, Vector]:
        frame = self._frame.drop_nulls(self._time).sort(self._time)
        return frame, as_numbers(frame.to_series())
