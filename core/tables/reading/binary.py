"""Parquet, Arrow and NumPy files, read a block at a time."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from driftfit.core.errors import InputError
from driftfit.core.result.data import Reading
from driftfit.core.tables.limits import TableLimits
from driftfit.core.tables.names import unique_names
from driftfit.core.tables.reading.objects import array_columns, as_series, flat_columns
from driftfit.core.tables.reading.raw import Raw, whole
from driftfit.core.tables.table import block_rows, listed, spans

CELLS_AT_ONCE = 2**23


def read_columnar(path: Path, form: Literal["parquet", "arrow"], scratch: Path, limits: TableLimits) -> Raw:
    scan = pl.scan_parquet(path, glob=False) if form == "parquet" else pl.scan_ipc(path, glob=False)
    schema = scan.collect_schema()
    rows = scan.select(pl.len()).collect().item()
    limits.check_shape(rows, len(schema))
    limits.check_bytes(8 * rows * len(schema))
    flat, notes = flat_columns(schema)
    reading = Reading(format=form, notes=notes)
    given = schema.names()
    names = unique_names(given[i] for i in flat)
    columns = [pl.nth(i).alias(name) for i, name in zip(flat, names, strict=True)]
    if rows * len(flat) <= CELLS_AT_ONCE:
        return whole((scan if names == given else scan.select(columns)).collect().rechunk(), reading)

    # A row group is decoded whole, and may be the whole file: a few columns at a time go to files of short batches.
    width = max(CELLS_AT_ONCE // rows, 1)
    strips = [scratch / f"strip{first}" for first in range(0, len(columns), width)]
    for i, strip in enumerate(strips):
        scan.select(columns[i * width : (i + 1) * width]).sink_ipc(strip, record_batch_size=block_rows(len(flat)))

    def blocks(_: Mapping[str, str]) -> Iterator[pl.DataFrame]:
        for start, stop in spans(rows, len(flat)):
            parts = [pl.scan_ipc(strip, glob=False).slice(start, stop - start) for strip in strips]
            yield pl.DataFrame([series for part in pl.collect_all(parts) for series in part])

    return Raw(reading, blocks)


def read_arrays(paths: Mapping[str, Path], form: Literal["npy", "npz"], limits: TableLimits) -> Raw:
    """Arrays side by side. Those of another length than the bulk of the data are left out."""
    shapes = {name: _mapped(path).shape for name, path in paths.items()}
    # Solvers give times as a vector, and the state with a column for each time.
    lengths = {shape[0] for shape in shapes.values() if len(shape) == 1}
    turned = {name for name, shape in shapes.items() if len(shape) == 2 and shape[0] < shape[1] in lengths}
    shapes |= {name: shapes[name][::-1] for name in turned}
    cells: Counter[int] = Counter()
    for shape in filter(None, shapes.values()):
        cells[shape[0]] += int(np.prod(shape))
    if not cells.total():
        raise InputError("The file holds no array with rows. Save one with a row for each time.")
    rows = cells.most_common(1)[0][0]
    used = [name for name, shape in shapes.items() if shape[:1] == (rows,)]
    limits.check_shape(rows, cells[rows] // rows)
    others = [name for name in paths if name not in used]
    notes = [f"Left out for not having {rows:,} rows: {listed(others)}."] if others else []
    notes += [f"Transposed, to have a row for each time: {listed(sorted(turned))}."] if turned else []

    def columns(start: int, stop: int) -> Iterator[tuple[str, Any]]:
        for name in used:
            anonymous = form == "npy" or (len(used) == 1 and name == "arr_0")
            # Mapped anew for each block, as pages that stay mapped count as memory in use.
            array = _mapped(paths[name])
            part = np.array((array.T if name in turned else array)[start:stop], order="F")
            yield from array_columns("x" if anonymous else name, part, numbered=anonymous)

    names = unique_names(name for name, _ in columns(0, 1))

    def blocks(_: Mapping[str, str]) -> Iterator[pl.DataFrame]:
        for span in spans(rows, len(names)):
            block = [as_series(name, values) for name, (_, values) in zip(names, columns(*span), strict=True)]
            yield pl.DataFrame(block)

    return Raw(Reading(format=form, notes=notes), blocks)


def _mapped(path: Path) -> np.ndarray[Any, Any]:
    with path.open("rb") as file:
        major, _ = np.lib.format.read_magic(file)
        header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        dtype = header(file)[2]
    if dtype.hasobject:
        raise InputError("The array holds pickled Python objects, which are never loaded. Save it with a plain dtype.")
    if not dtype.itemsize:
        raise InputError("The array's cells are empty. Save it with a numeric dtype.")
    array: np.ndarray[Any, Any] = np.load(path, mmap_mode="r", allow_pickle=False)
    return array
