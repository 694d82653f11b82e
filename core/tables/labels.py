"""What tells a user which of their rows a derived row belongs to."""

import numpy as np
import polars as pl

from driftfit.core.tables.observations import Observations


def labels(observations: Observations, start: int, stop: int) -> list[pl.Series]:
    """The data row of each of these positions, and its time and group as the table has them."""
    rows, ordered = observations.timeline.rows(start, stop), observations.ordered
    first, names = int(rows[0]), list(observations.axes.names)
    own = ordered.table.cells.slice(names, first, int(rows[-1]) + 1)[rows - first].get_columns() if names else []
    return [pl.Series("row", ordered.source_row(rows).astype(np.float64)), *own]
