import json
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import pytest

from driftfit.service.app import describe_app
from driftfit.service.examples import DATASET_ID, FIT_ID
from tests.jobs import WAIT
from tests.processes import Server

SPEC = describe_app().openapi()


def examples():
    for path, operations in SPEC["paths"].items():
        for media_type, body in operations.get("post", {}).get("requestBody", {}).get("content", {}).items():
            values = {name: example["value"] for name, example in body.get("examples", {}).items()}
            for name, value in (values or {media_type: body["example"]}).items():
                yield pytest.param(path, media_type, value, id=f"{path} {name}")


def assert_valid(value, schema):
    jsonschema_rs.validate(schema | {"components": SPEC["components"]}, value)


def test_the_committed_spec_is_current():
    committed = json.loads((Path(__file__).parents[2] / "openapi/openapi.json").read_text())
    assert committed == SPEC, "stale: run `driftfit openapi > openapi/openapi.json`"


@pytest.mark.parametrize(("path", "media_type", "example"), list(examples()))
def test_every_example_works_and_is_answered_within_the_spec(http, dataset, fit, path, media_type, example):
    operation = SPEC["paths"][path]["post"]
    assert_valid(example, operation["requestBody"]["content"][media_type]["schema"])
    path = path.replace("{id}", dataset)
    if media_type == "multipart/form-data":
        reply = http.post(
            path, files={name: text.replace(FIT_ID, fit).encode() for name, text in example.items()}, headers=WAIT
        )
    else:
        text = example if isinstance(example, str) else json.dumps(example)
        reply = http.post(path, content=text.replace(DATASET_ID, dataset).replace(FIT_ID, fit), headers=WAIT)
    assert reply.status_code == 201 or reply.json()["status"] == "succeeded", reply.text
    assert_valid(reply.json(), operation["responses"][str(reply.status_code)]["content"]["application/json"]["schema"])


def test_generated_requests_get_no_server_error_and_no_reply_outside_the_spec(tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = ["--checks", f"{checks},response_headers_conformance", "--phases", "fuzzing", "--max-examples", "15"]
    options += ["--seed", "1", "--generation-database", "none", "--suppress-health-check", "all"]
    with Server(tmp_path, concurrency=1, max_simulation_steps=30_000, max_wait_seconds=0.1) as server:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *options]
        outcome = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert outcome.returncode == 0, outcome.stdout[-6000:] + outcome.stderr
        assert len(server.events("request")) > 100
        assert not server.events("unexpected error")
