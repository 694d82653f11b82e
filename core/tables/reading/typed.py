"""Gives every column its final type, block by block."""

import contextlib
import math
from collections.abc import Iterator
from zoneinfo import ZoneInfo

import polars as pl

from driftfit.core.errors import InputError
from driftfit.core.result.data import Reading
from driftfit.core.spec.data import ReadOptions
from driftfit.core.tables.limits import TableLimits
from driftfit.core.tables.long_form import as_labels
from driftfit.core.tables.reading.dates import DateSpelling, to_utc
from driftfit.core.tables.reading.guess import guess_spellings, is_missing
from driftfit.core.tables.reading.moments import Joined, find_joined
from driftfit.core.tables.reading.numbers import MISSING_LABELS, NumberSpelling
from driftfit.core.tables.reading.raw import Raw
from driftfit.core.tables.table import shown

_PADDING = " \t\r\n\0\xa0\u200b\ufeff"
_LATEST = 253_402_300_800e6
"""The year 10000, in microseconds."""


class TypedBlocks:
    """Iterate once. `problems` then holds the first cell of each column that was not of the column's kind."""

    def __init__(self, raw: Raw, options: ReadOptions, limits: TableLimits) -> None:
        if options.time_zone:
            try:
                ZoneInfo(options.time_zone)
            except (KeyError, ValueError, OSError):
                raise InputError(f"`time_zone` is {shown(options.time_zone)}. Give one like Europe/Paris.") from None
        self._raw, self._options, self._limits = raw, options, limits
        self._spellings = guess_spellings(raw, options)
        self._dates = {name: how.pattern for name, how in self._spellings.items() if isinstance(how, DateSpelling)}
        self._sentinels = []
        for word in options.missing:
            with contextlib.suppress(ValueError):
                self._sentinels.append(float(word.replace(",", ".")))
        self._joined: Joined | None = None
        self.problems: dict[str, str] = {}

    @property
    def reading(self) -> Reading:
        numbers = {name: how for name, how in self._spellings.items() if isinstance(how, NumberSpelling)}
        notes = [
            f"{shown(how.unit)} was taken off the numbers in {shown(name)}."
            for name, how in numbers.items()
            if how.unit
        ]
        if self._joined:
            notes.append(self._joined.note)
        decimal = min((how.decimal for how in numbers.values()), default=None)
        reading = self._raw.reading
        changes = {"decimal": decimal, "date_formats": self._dates, "notes": reading.notes + notes}
        return reading.model_copy(update=changes | {"time_parts": self._joined.parts if self._joined else []})

    def __iter__(self) -> Iterator[pl.DataFrame]:
        bare = {
            n: how.decimal for n, how in self._spellings.items() if isinstance(how, NumberSpelling) and not how.unit
        }
        rows = size = 0
        for block in self._raw.blocks(bare):
            self._limits.check_shape(rows + block.height, block.width)
            columns = [self._typed(cells, rows) for cells in block.get_columns()]
            size += sum(
                int(cells.str.len_bytes().cast(pl.Int64).sum()) for cells in columns if cells.dtype == pl.String
            )
            self._limits.check_bytes(size)
            typed = pl.DataFrame(columns)
            if rows == 0:
                self._joined = find_joined(typed, self._dates)
            rows += block.height
            yield self._joined.apply(typed, self._options.time_zone) if self._joined else typed
        if rows == 0:
            raise InputError("The table has no rows of data. Check that it was saved in full.")

    def _typed(self, cells: pl.Series, rows_before: int) -> pl.Series:
        spelling = self._spellings.get(cells.name)
        if cells.name in self._options.text and cells.dtype.is_numeric():
            cells = as_labels(cells)
        elif isinstance(spelling, DateSpelling) and cells.dtype != pl.String:
            cells = as_labels(cells.cast(pl.Float64).fill_nan(None))
        if spelling and cells.dtype == pl.String:
            text, cells = cells, spelling.parse(cells)
            if cells.null_count() > text.null_count() and cells.name not in self.problems:
                self._look_for_stray(text, cells, rows_before)
        elif cells.dtype != pl.Float64:
            cells = self._native(cells)
        if self._sentinels and cells.dtype == pl.Float64:
            cells = cells.set(cells.is_in(self._sentinels).fill_null(False), math.nan)
        return cells

    def _native(self, cells: pl.Series) -> pl.Series:
        dtype = cells.dtype
        if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
            return cells.cast(pl.Float64)
        if dtype.is_temporal():
            if dtype in (pl.Time, pl.Duration):
                return cells.cast(pl.Duration("us"))
            moments = cells.cast(pl.Datetime("us")) if dtype == pl.Date else cells.dt.cast_time_unit("us")
            if (moments.to_physical().cast(pl.Float64).abs() >= _LATEST).any():
                raise InputError(f"Column {shown(cells.name)} holds dates outside the calendar. Save it as numbers.")
            return to_utc(moments, None if dtype == pl.Date else self._options.time_zone)
        text = cells.cast(pl.String).str.strip_chars(_PADDING).str.replace_all("\xa0", " ", literal=True)
        text = text.str.normalize("NFC")
        return text.set(text.is_in([*MISSING_LABELS, *self._options.missing]).fill_null(False), None)

    def _look_for_stray(self, text: pl.Series, parsed: pl.Series, rows_before: int) -> None:
        unread = (parsed.is_null() & text.is_not_null()).arg_true()
        strays = unread.filter(~is_missing(text.gather(unread), self._options))
        if len(strays):
            kind, option = ("numbers", "decimal") if parsed.dtype == pl.Float64 else ("dates", "date_format")
            self.problems[text.name] = (
                f"Column {shown(text.name)} holds {kind}, but data row {rows_before + strays[0] + 1:,} has "
                f"{shown(text[strays[0]])}. Correct that cell, or read the file again with the option `missing` "
                f"(if it means no value), `{option}` (if it is spelled otherwise) or `text` (if these are labels)."
            )
