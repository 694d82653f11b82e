"""What every format gives: blocks of rows whose text is not yet understood."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from driftfit.core.result.data import Reading


@dataclass(frozen=True)
class Raw:
    reading: Reading
    blocks: Callable[[Mapping[str, str]], Iterator[pl.DataFrame]]
    """Starts a pass over the rows. It is told the decimal mark of each column known to hold bare numbers."""


def whole(frame: pl.DataFrame, reading: Reading) -> Raw:
    return Raw(reading, lambda _: iter([frame]))
