"""Adds rows to a stored table, as one more piece. The earlier pieces stay as they are, and tables share them."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import polars as pl

from driftfit.core.errors import LimitError
from driftfit.core.result.data import Description
from driftfit.core.spec.data import ReadOptions
from driftfit.core.spec.model import FLOAT_BYTES
from driftfit.core.tables.files import as_input_errors
from driftfit.core.tables.later_rows import read_later
from driftfit.core.tables.limits import TableLimits
from driftfit.core.tables.profile import Tally
from driftfit.core.tables.store import Piece, StoredCells, write_blocks
from driftfit.core.tables.table import spans

# Opening a file takes longer than reading a thousand rows of it, so a run of short additions is packed into one.
SHORT_ROWS = 1024
PACKED_PIECES = 32


@dataclass(frozen=True)
class StoredTable:
    pieces: Sequence[Piece]
    description: Description
    options: ReadOptions
    """Those with which its first file was read."""


def add_rows(
    table: StoredTable, source: Path, destination: Path, options: ReadOptions, limits: TableLimits
) -> tuple[Description, int]:
    """Writes the last piece of the longer table. Returns its description, and how many of the pieces come before."""
    earlier, tally = table.description, Tally.after(table.description)
    zone = options.time_zone or table.options.time_zone
    dated = [column.name for column in earlier.columns if zone and column.type == "datetime"]
    last = StoredCells(table.pieces, tally.types).slice(dated, earlier.rows - 1, earlier.rows) if dated else ()

    def counted(block: pl.DataFrame) -> pl.DataFrame:
        _require_room(tally.rows + block.height, block.width, limits)
        return tally.add(block.with_columns(_second_time_round(moment, zone) for moment in last))

    with tempfile.TemporaryDirectory(dir=destination.parent) as scratch:
        added = Path(scratch, "added")
        with as_input_errors("The file"):
            blocks = read_later(source, Path(scratch), earlier, table.options, options, limits)
            write_blocks(map(counted, blocks), added)
        pieces = [*table.pieces, Piece(added, tally.rows - earlier.rows)]
        problems = {column.name: column.problem for column in earlier.columns if column.problem}
        description = tally.describe(StoredCells(pieces, tally.types), blocks.reading, problems)
        short = len([*takewhile(lambda piece: piece.rows < SHORT_ROWS, pieces[:0:-1])])
        if short < PACKED_PIECES:
            added.replace(destination)
            return description, len(table.pieces)
        write_blocks(_blocks(pieces[-short:], tally), destination)
        return description, len(pieces) - short


def _second_time_round(last: pl.Series, zone: str | None) -> pl.Expr:
    """Of the hour that comes twice in autumn, a time that the earlier rows have passed is the second."""
    moments = pl.col(last.name)
    local = moments.dt.replace_time_zone("UTC").dt.convert_time_zone(zone or "UTC").dt.replace_time_zone(None)
    second = local.dt.replace_time_zone(zone, ambiguous="latest").dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return pl.when(moments <= pl.lit(last).first()).then(second).otherwise(moments)


def _blocks(pieces: Sequence[Piece], tally: Tally) -> Iterator[pl.DataFrame]:
    cells, names = StoredCells(pieces, tally.types), list(tally.types)
    return (cells.slice(names, *span) for span in spans(sum(piece.rows for piece in pieces), len(names)))


def _require_room(rows: int, columns: int, limits: TableLimits) -> None:
    remedy = "Upload its latest rows as a new dataset."
    for size, limit, unit in ((1, limits.max_cells, "cells"), (FLOAT_BYTES, limits.max_bytes, "bytes")):
        if (amount := size * rows * columns) > limit:
            raise LimitError(
                f"With these rows the dataset would have at least {amount:,} {unit}; the limit is {limit:,}. {remedy}"
            )
