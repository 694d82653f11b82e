"""What tells a user which of their rows a derived row belongs to."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from driftfit.core.arrays import Vector
from driftfit.core.tables.names import unique_names
from driftfit.core.tables.observations import Observations


def labels(observations: Observations, start: int, stop: int) -> list[pl.Series]:
    """The data row of each of these positions, and its time and group as the table has them."""
    rows, ordered = observations.timeline.rows(start, stop), observations.ordered
    first, names = int(rows[0]), list(observations.axes.names)
    own = ordered.table.cells.slice(names, first, int(rows[-1]) + 1)[rows - first].get_columns() if names else []
    return [pl.Series("row", ordered.source_row(rows).astype(np.float64)), *own]


def labelled_rows(labels: Sequence[pl.Series], figures: Mapping[str, Vector]) -> pl.DataFrame:
    """The `labels` are the row's number and then the user's own columns, whose names prevail in a clash."""
    row, *own = labels
    names = unique_names([*(each.name for each in own), row.name, *figures])[len(own) :]
    rest = (pl.Series(name, each, nan_to_null=True) for name, each in zip(names[1:], figures.values(), strict=True))
    return pl.DataFrame([row.alias(names[0]), *own, *rest])
