"""The stored form of a table: uncompressed Parquet in short row groups, so that any rows of any column are cheap."""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.tables.table import Cells, as_numbers, block_rows

CACHED_CELLS = 2**23


def write_blocks(blocks: Iterable[pl.DataFrame], destination: Path, compress: bool = False) -> None:
    """Writes blocks as they come. Nothing is left at `destination` if that fails."""
    rest = iter(blocks)
    first = list(itertools.islice(rest, 2))
    batch = block_rows(first[0].width)
    failures: list[BaseException] = []

    def source(*_: Any) -> Iterator[pl.DataFrame]:
        # Polars would wrap an exception in one of its own.
        try:
            yield from itertools.chain(first, rest)
        except BaseException as error:
            failures.append(error)

    try:
        frame = first[0].lazy() if len(first) == 1 else register_io_source(source, schema=first[0].schema)
        compression: Literal["zstd", "uncompressed"] = "zstd" if compress else "uncompressed"
        frame.sink_parquet(destination, row_group_size=batch, compression=compression, statistics=compress)
        if failures:
            raise failures[0]
    except BaseException:
        destination.unlink(missing_ok=True)
        raise


class StoredCells(Cells):
    """Reads a row group at a time, and keeps the last few."""

    def __init__(
        self, location: Path | str, names: Sequence[str], storage_options: dict[str, Any] | None = None
    ) -> None:
        self._frame = pl.scan_parquet(location, glob=False, hive_partitioning=False, storage_options=storage_options)
        self._positions = {name: i for i, name in enumerate(names)}
        self._batch = block_rows(len(names))
        self._cache: OrderedDict[tuple[int, tuple[str, ...]], list[Vector]] = OrderedDict()
        self._cached_cells = 0
        self._lock = threading.Lock()

    @property
    def frame(self) -> pl.LazyFrame:
        return self._frame

    def slice(self, names: Sequence[str], start: int, stop: int) -> pl.DataFrame:
        if not names:
            return pl.DataFrame()
        columns = self._frame.select(pl.nth([self._positions[name] for name in names]))
        return columns.slice(start, stop - start).collect().rechunk()

    def views(self, names: Sequence[str], start: int, stop: int) -> list[Vector]:
        return list(self.numbers(names, start, stop))

    def numbers(self, names: Sequence[str], start: int, stop: int) -> Matrix:
        result = np.empty((len(names), stop - start))
        for batch, low, high in self._parts(start, stop) if names else ():
            at = batch * self._batch + low - start
            for target, values in zip(result, self._load(batch, tuple(names)), strict=True):
                target[at : at + high - low] = values[low:high]
        return result

    def _parts(self, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        """Each batch that the rows meet, and which of its rows they are."""
        for batch in range(start // self._batch, (stop - 1) // self._batch + 1):
            yield batch, max(start - batch * self._batch, 0), min(stop - batch * self._batch, self._batch)

    def _load(self, batch: int, names: tuple[str, ...]) -> list[Vector]:
        with self._lock:
            if (batch, names) in self._cache:
                self._cache.move_to_end((batch, names))
                return self._cache[batch, names]
        block = self.slice(names, batch * self._batch, (batch + 1) * self._batch)
        columns = [as_numbers(series) for series in block.get_columns()]
        with self._lock:
            if self._cache.setdefault((batch, names), columns) is columns:
                self._cached_cells += len(names) * self._batch
            while self._cached_cells > CACHED_CELLS:
                (_, dropped), _ = self._cache.popitem(last=False)
                self._cached_cells -= len(dropped) * self._batch
        return columns
