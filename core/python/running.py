"""Each entry of `driftfit.core`: from a caller's tables and dicts to a result."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json

from driftfit.core.errors import InputError
from driftfit.core.fitting import run_fit
from driftfit.core.spec.fit import FitRequest
from driftfit.core.spec.validation import validated
from driftfit.core.tables import as_table


def fit_in_memory(table: Any, spec: Mapping[str, Any], events: Any) -> dict[str, Any]:
    request = validated(FitRequest, spec)
    if request.data.dataset is not None:
        raise InputError("`data.dataset` names a dataset of a running service. In Python, pass the table itself.")
    table, events = (None if each is None else as_table(each, request.data.read) for each in (table, events))
    # By way of JSON, so that what is not finite becomes None as it does in the service's reply.
    result: dict[str, Any] = from_json(run_fit(table, request, events=events, details=False).result.model_dump_json())
    return result
