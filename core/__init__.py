"""The numerics. Nothing here knows of HTTP, jobs or storage."""

from collections.abc import Mapping
from typing import Any


def fit(table: Any = None, spec: Mapping[str, Any] | None = None, *, events: Any = None) -> dict[str, Any]:
    """Fits a dict of arrays or a data frame, and returns the result as the service would.

    `spec` is a fit request with no `dataset`. `events` is the table of event times for a `cox` model.
    Bad input raises `ValueError`.
    """
    # Imported here so that the request and result types load without the numerical libraries.
    from driftfit.core.python.running import fit_in_memory

    return fit_in_memory(table, spec or {}, events)
