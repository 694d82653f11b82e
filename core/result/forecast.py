"""The answer to a forecast request."""

from pydantic import JsonValue

from driftfit.core.result.base import Answer


class Band(Answer):
    """One quantile of a column."""

    probability: float
    values: list[float]
    """One for each of the forecast's times."""


class ColumnForecast(Answer):
    """The future of one column, in the units of the data. For events, their number since the record's end."""

    name: str
    mean: list[float]
    std: list[float]
    quantiles: list[Band]
    paths: list[list[float]]
    """Sample paths. Those in the same position, in different columns, belong together."""


class ForecastResult(Answer):
    """Paths and quantile bands that carry both the noise and the uncertainty of the coefficients."""

    time: list[float]
    """On the fit's time axis. The first is the end of the record."""
    dates: list[str] | None = None
    """The same times in ISO form, where the record's are dates. Business days to come are all the weekdays."""
    columns: list[ColumnForecast]
    notes: list[str]
    """What the forecast assumes, and anything that limits it."""
    settings: dict[str, JsonValue]
    """Every default, as it was resolved."""
