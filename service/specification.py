"""The parts of the OpenAPI spec that FastAPI cannot infer, because bodies are streamed and errors are problems."""

from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from driftfit.core.spec.data import ReadOptions
from driftfit.service.documents import REQUESTS
from driftfit.service.examples import EXAMPLES, FILE
from driftfit.service.guard import PROBLEM
from driftfit.worker.problems import Problem
from driftfit.worker.records.new import Kind

Schema = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_BINARY = {"type": "string", "format": "binary"}
_MEANINGS = {
    400: "The body is not JSON, or broke off.",
    401: "The key is missing or wrong.",
    403: "The Host or the Origin is another site's.",
    404: "There is no such dataset or job.",
    409: "The idempotency key was used otherwise, or the dataset or job is in use or not in the right state.",
    413: "The body is past a limit.",
    422: "The request or its file cannot be used, or is past a limit.",
    429: "The queue is full. See `Retry-After`.",
    503: "The service is not ready, or something that it needs is not answering. See `Retry-After`.",
    507: "The disk is full.",
}


def problems(*statuses: int) -> dict[int | str, Schema]:
    """These replies; by default, those that any route on users' data can give."""
    content = {PROBLEM: {"schema": {"$ref": _REFERENCE.format(model="Problem")}}}
    return {
        code: {"description": _MEANINGS[code], "content": content} for code in statuses or (401, 403, 422, 503, 507)
    }


def job_body(kind: Kind) -> Schema:
    examples = {name: {"summary": summary, "value": value} for name, (summary, value) in EXAMPLES[kind].items()}
    schema = {"$ref": _REFERENCE.format(model=REQUESTS[kind].__name__)}
    content = {"application/json": {"schema": schema, "examples": examples}}
    if kind == "fit":
        content |= _form("FitForm", "spec", "A fit request as JSON, without a source of data.", '{"level": 0.95}')
    return {"requestBody": {"required": True, "content": content}}


def upload_body() -> Schema:
    content = _form("DatasetForm", "read", "The same options as the query parameters, as JSON.", "{}")
    content["application/octet-stream"] = {"schema": _BINARY, "example": FILE}
    return {"requestBody": {"required": True, "content": content}}


def _form(title: str, field: str, description: str, example: str) -> Schema:
    properties = {"file": _BINARY, field: {"type": "string", "description": description, "examples": [example]}}
    schema = {"title": title, "type": "object", "required": ["file"], "properties": properties}
    form = {"schema": schema | {"additionalProperties": False}, "example": {"file": FILE, field: example}}
    return {"multipart/form-data": form}


def complete(app: FastAPI) -> Schema:
    """FastAPI's spec, with the schemas that the bodies and problems above refer to."""
    if app.openapi_schema:
        return app.openapi_schema
    spec = FastAPI.openapi(app)
    models = (*REQUESTS.values(), ReadOptions, Problem)
    added = models_json_schema([(model, "validation") for model in models], ref_template=_REFERENCE)[1]["$defs"]
    spec["components"]["schemas"] = dict(sorted((spec["components"]["schemas"] | added).items()))
    # With an empty alternative, the key is optional, as it is on loopback.
    for operation in (operation for path in spec["paths"].values() for operation in path.values()):
        if "security" in operation:
            operation["security"].append({})
    return spec
