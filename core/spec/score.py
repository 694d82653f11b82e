"""A finished fit, tried on rows."""

from pydantic import Field

from driftfit.core.spec.base import Spec
from driftfit.core.spec.data import ReadOptions, Selection


class ScoredData(Selection):
    """The rows to score. With no source they are the fit's own. Whatever is left unsaid is as in the fit.

    Rows before `start` are not scored, but the first prediction is made from them.
    """

    dataset: str | None = None
    """The id of a stored dataset."""
    table: dict[str, list[float | str | None]] | None = None
    """Columns, inline."""
    read: ReadOptions | None = None
    """How to read the file that is uploaded with this request."""
    events: str | None = None
    """The id of a dataset of event times, for a `cox` model that was fitted to one."""


class ScoreRequest(Spec):
    """The log-likelihood of a fitted model on some rows, with its residuals and states there."""

    fit: str
    """The id of a finished fit."""
    data: ScoredData = ScoredData()
    level: float = Field(0.95, ge=0.01, le=0.999999)
    """That of the bands round the states."""
