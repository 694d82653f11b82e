"""What a family is given in order to score rows under a fitted process, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from driftfit.core.models.contract import Task
from driftfit.core.process.fitted import Fitted
from driftfit.core.result.data import DataSummary
from driftfit.core.spec.data import Selection
from driftfit.core.tables import Observations
from driftfit.core.tables.origins import time_shift


@dataclass(frozen=True)
class Scoring:
    """The `task` has the fit's model, and selects the rows to score. With `wants_details` it asks for `Score.rows`."""

    task: Task
    fitted: Fitted
    origin: DataSummary
    """Of the rows that were fitted."""
    with_history: Selection | None = None
    """The same rows with earlier ones, which are not scored but tell of the state at the start."""
    level: float = 0.95
    observations: Observations | None = None
    """The rows to score, where a fit has read them already."""

    def shift(self, data: DataSummary) -> float:
        """What puts the times of these rows on the fit's axis. Ask only if the process depends on the time."""
        return time_shift(self.origin, data, self.task.selection)


@dataclass(frozen=True)
class Score:
    log_likelihood: float
    """With all its constants, in the units of the data."""
    observations: int
    """The rows or events that were predicted."""
    data: DataSummary
    rows: pl.DataFrame | None = None
    """Residuals and states."""
    notes: Sequence[str] = ()
