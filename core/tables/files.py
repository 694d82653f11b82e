"""Files in and out."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from driftfit.core.result.data import Description, Reading
from driftfit.core.spec.data import ReadOptions
from driftfit.core.tables.limits import DEFAULT_LIMITS, TableLimits
from driftfit.core.tables.profile import in_memory
from driftfit.core.tables.table import MemoryCells, Table


def as_table(data: Any, options: ReadOptions | None = None, limits: TableLimits = DEFAULT_LIMITS) -> Table:
    if isinstance(data, Table):
        return data
    if isinstance(data, np.ndarray):
        data = {f"x{i + 1}": column for i, column in enumerate(data.T)}
    frame = pl.DataFrame(data, strict=False)
    frame = pl.DataFrame([s.cast(pl.Float64) if s.dtype.is_numeric() else s for s in frame])
    return in_memory(frame, Reading(format="memory"), {})


def read_file(path: Path | str, options: ReadOptions | None = None, limits: TableLimits = DEFAULT_LIMITS) -> Table:
    with Path(path).open("rb") as file:
        parquet = file.read(4) == b"PAR1"
    return as_table(pl.read_parquet(path) if parquet else pl.read_csv(path, infer_schema_length=None))


def convert_file(
    source: Path | str,
    destination: Path | str,
    options: ReadOptions | None = None,
    limits: TableLimits = DEFAULT_LIMITS,
) -> Description:
    return write_table(read_file(source, options, limits), destination)


def write_table(table: Table, destination: Path | str) -> Description:
    table.frame.sink_ipc(destination)
    return table.description


def open_table(location: Path | str, description: Description, storage_options: dict[str, Any] | None = None) -> Table:
    return Table(description, MemoryCells(pl.scan_ipc(location, storage_options=storage_options).collect()))


def export_table(table: Table, destination: Path | str, form: Literal["csv", "parquet"]) -> None:
    (table.frame.sink_csv if form == "csv" else table.frame.sink_parquet)(destination)
