"""Small files, and what a fit would see of them."""

import tempfile
from pathlib import Path

import numpy as np

from driftfit.core.spec.data import ReadOptions, Selection
from driftfit.core.tables import TableLimits, as_table, observations_of, read_file

X = [0.25, -1.5, 2.125, 0.75, -0.375, 1.5, 3.25, -2.0]
Y = [1200.5, 1350.25, 987.0, 1024.75, 1500.5, 2048.125, 1111.5, 999.25]
T = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5]
ROWS = [[str(cell) for cell in row] for row in zip(T, X, Y, strict=True)]


def lines(separator=",", rows=ROWS, end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def read(content, limits=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "upload"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(path, ReadOptions(**options), limits or TableLimits())


def cells(table):
    return table.frame.collect().fill_nan(None).to_dict(as_series=False)


def paths(data, **selection):
    return observations_of(
        read(data) if isinstance(data, str | bytes) else as_table(data), Selection(**selection)
    ).complete()


def everything(found):
    return found.read(0, found.rows)


def noise(size, seed=0):
    return np.random.default_rng(seed).normal(size=size)
