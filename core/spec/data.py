"""How to read a file, and which of its rows and columns to fit."""

from typing import Literal

from pydantic import Field

from driftfit.core.spec.base import Spec


class ReadOptions(Spec):
    """Overrides for the guesses made in reading a file."""


class Selection(Spec):
    """Which columns of a table are time, trajectory and state."""

    time: str | None = None
    """The time column. With neither this nor `dt`, an evident time column is used, else a row is one unit of time."""
    dt: float | None = Field(None, gt=0)
    """Says that rows are equally spaced, by this much."""
    group: str | None = None
    """The column that splits the rows into independent trajectories."""
    columns: list[str] | None = Field(None, min_length=1)
    """The state. By default the numeric columns that are not time, group, inputs or a row index."""
    inputs: list[str] = []
    """Columns that drive the system and get no equation."""
    transform: Literal["log"] | None = None
    """`log` fits the logarithms of the state, under the columns' own names."""
