"""JSON text → a validated request."""

import codecs
import re
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails, from_json

from driftfit.core.errors import InputError, LimitError
from driftfit.core.spec.base import Spec
from driftfit.core.spec.fit import FitRequest
from driftfit.core.spec.forecast import ForecastRequest
from driftfit.core.spec.simulation import SimulationSpec
from driftfit.core.spec.study import StudyRequest
from driftfit.worker.problems import Refusal
from driftfit.worker.records.new import Kind
from driftfit.worker.settings import Settings

JobRequest = FitRequest | SimulationSpec | StudyRequest | ForecastRequest
REQUESTS: dict[Kind, type[JobRequest]] = {
    "fit": FitRequest,
    "simulation": SimulationSpec,
    "study": StudyRequest,
    "forecast": ForecastRequest,
}

SomeSpec = TypeVar("SomeSpec", bound=Spec)

_FAULTS_READ, _FIELDS_NAMED = 100, 5
_HOW_TO_SEND = "Send JSON with `curl -d @request.json`, or beside a data file with `curl -F file=@data.csv -F spec=@…`."


def parse_document(text: bytes, model: type[SomeSpec], settings: Settings) -> tuple[dict[str, Any], SomeSpec]:
    """The object as it was written, and as a `model`. No text at all asks for every default."""
    too_deep = LimitError(f"The JSON is nested too deeply; {settings.limit('max_json_depth')}.")
    try:
        document = from_json(text.removeprefix(codecs.BOM_UTF8) or b"{}", allow_inf_nan=False)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise too_deep from None
        raise Refusal(400, "not-json", f"The request is not valid JSON: {error}. {_HOW_TO_SEND}") from None
    if not isinstance(document, dict):
        raise Refusal(422, "invalid-input", "The request must be a JSON object, in braces.")
    level: list[Any] = [document]
    for _ in range(settings.max_json_depth):
        values = (value for item in level for value in (item.values() if isinstance(item, dict) else item))
        level = [value for value in values if isinstance(value, dict | list)]
    if level:
        raise too_deep
    try:
        return document, model.model_validate(document)
    except ValidationError as error:
        raise invalid_fields(error, document) from None


def invalid_fields(error: ValidationError, document: dict[str, Any]) -> InputError:
    """One message for the first few fields at fault. A field that may take several forms has a fault for each."""
    causes: dict[str, dict[str, None]] = {}
    for fault in error.errors(include_url=False, include_input=False, include_context=False)[:_FAULTS_READ]:
        cause = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")[:400]
        # Pydantic writes a bound of 1e-100 with all its zeros.
        cause = re.sub(r"(?<= )-?(0\.0{9,}1|10{9,})$", lambda bound: f"{float(bound[0]):g}", cause)
        if fault["type"] == "extra_forbidden":
            cause = "unknown field; check its spelling and its place against /docs"
            cause += ", and the model's `kind`" * (fault["loc"][-3:-1] == ("model", "dictionary"))
        causes.setdefault(_place(fault, document), {})[cause] = None
    named = [f"{place}: {'; or '.join(cause)}." for place, cause in causes.items()]
    return InputError(" ".join(named[:_FIELDS_NAMED]) + " There are more faults." * (len(named) > _FIELDS_NAMED))


def _place(fault: ErrorDetails, value: Any) -> str:
    """The fault's path in the document, without pydantic's names for the members of a union."""
    path = []
    steps: tuple[Any, ...] = fault["loc"]
    for step in steps:
        if (isinstance(value, dict) and step in value) or (isinstance(value, list) and isinstance(step, int)):
            path.append(step)
            value = value[step]
    if fault["type"] == "missing":
        path.append(fault["loc"][-1])
    return f"`{'.'.join(str(step)[:80] for step in path)}`" if path else "The request"
