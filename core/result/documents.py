"""Results as JSON objects, where no service stores their tables."""

from typing import Any

from pydantic_core import from_json

from driftfit.core.result.base import Answer
from driftfit.core.result.simulation import SimulationResult


def as_document(answer: Answer) -> dict[str, Any]:
    """By way of JSON, so that what is not finite becomes None as it does in the service's reply."""
    document: dict[str, Any] = from_json(answer.model_dump_json(exclude={"dataset", "events"}))
    if isinstance(answer, SimulationResult):
        del document["fit_request"]["data"]["dataset"]
    return document
