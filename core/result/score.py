"""The answer to a score request."""

from driftfit.core.result.base import Answer
from driftfit.core.result.data import DataSummary


class ScoreResult(Answer):
    """How likely a fitted model makes some rows."""

    log_likelihood: float | None
    """In the units of the data, whatever the `transform`. Null where the model makes the rows impossible."""
    observations: int
    """The rows or events that were predicted. Compare only scores that have the same number."""
    dataset: str | None = None
    """The id of a new dataset, with the residuals and the states."""
    data: DataSummary
    notes: list[str] = []
