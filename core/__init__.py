"""The numerics. Nothing here knows of HTTP, jobs or storage.

Each function returns the service's `result` as a dict that also has `to_frame()` and `summary()`, and shows itself in a
notebook. Bad input raises `ValueError`. Imports are late, so that the request and result types load without the
numerical libraries.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftfit.core.python.results import BatchDict, FitDict, ForecastDict, ScoreDict, SimulationDict


def fit(table: Any = None, spec: Mapping[str, Any] | None = None, *, events: Any = None) -> "FitDict":
    """Fits a dict of arrays or a data frame.

    `spec` is a fit request with no `dataset`. `events` is the table of event times for a `cox` model.
    """
    from driftfit.core.python.running import fit_in_memory

    return fit_in_memory(table, spec or {}, events)


def forecast(fitted: "FitDict", spec: Mapping[str, Any] | None = None) -> "ForecastDict":
    """Runs what `fit` returned forward from the end of its record. `spec` is a forecast request with no `fit`."""
    from driftfit.core.python.running import forecast_in_memory

    return forecast_in_memory(fitted, spec or {})


def score(
    fitted: "FitDict", table: Any = None, spec: Mapping[str, Any] | None = None, *, events: Any = None
) -> "ScoreDict":
    """The log-likelihood of a table under what `fit` returned, with its residuals and states.

    `spec` is a score request with no `fit`. The table may be left out if the fit's request held its data.
    """
    from driftfit.core.python.running import score_in_memory

    return score_in_memory(fitted, table, spec or {}, events)


def simulate(spec: Mapping[str, Any]) -> "SimulationDict":
    """Draws a table from a model with known coefficients. `spec` is a simulation request."""
    from driftfit.core.python.running import simulate_in_memory

    return simulate_in_memory(spec)


def batch(table: Any, spec: Mapping[str, Any], *, events: Any = None) -> "BatchDict":
    """Repeats a fit for each column, group or window. `spec` is a fit request with `each`."""
    from driftfit.core.python.running import batch_in_memory

    return batch_in_memory(table, spec, events)
