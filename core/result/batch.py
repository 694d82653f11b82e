"""The answer to a batch request."""

from driftfit.core.result.base import Answer
from driftfit.core.result.data import LeftOut

Row = dict[str, bool | int | float | str | None]


class BackTest(Answer):
    """How the fits of the windows did on the rows that follow them. No row is scored twice."""

    log_likelihood: float | None
    """The sum over the windows. Null if none was scored, or if a model makes its rows impossible."""
    observations: int
    """Compare only back-tests that have the same number."""
    windows: int
    """Those that were scored."""


class BatchResult(Answer):
    """Many fits, as one table."""

    succeeded: int
    failed: int
    held_out: BackTest | None = None
    time_unit: str
    """That of the whole table, and so of every rate."""
    time_origin: str | None = None
    """The date at which time is zero, where times are dates."""
    left_out: list[LeftOut] = []
    notes: list[str] = []
    table: list[Row]
    """One row for each column, group or window, all with the same fields, such as `status` and `x:x.estimate`."""
