import gzip
import json
import resource
import signal
import socket

import polars as pl
import psutil
import pytest

from tests.jobs import (
    ENDLESS,
    WAIT,
    as_csv,
    as_parquet,
    driven_pair,
    metric,
    pid_of,
    problem,
    quick_fit,
    result_of,
    run,
    submit,
    upload,
)
from tests.processes import Server, eventually

FIRST_KEY, SECOND_KEY = "first-test-key", "second-test-key"
LIMITS = {
    "max_upload_bytes": "2MB",
    "max_json_bytes": 20_000,
    "max_json_depth": 8,
    "max_columns": 100,
    "max_candidates": 200_000,
    "max_simulation_steps": 1_000_000,
    "max_formula_length": 50,
    "max_queued_jobs": 2,
    "max_job_memory_bytes": "2GB",
}
WIDE = {f"x{i}": [0.0, 1.0, 0.5] for i in range(101)}


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("strict"), api_keys=f"{FIRST_KEY}, {SECOND_KEY}", concurrency=1, **LIMITS
    ) as server:
        yield server


def columns(count):
    return {"table": dict(list(WIDE.items())[:count])}


@pytest.mark.parametrize(
    ("route", "body", "status", "limit"),
    [
        ("datasets", b"1\n" * 1_100_000, 413, "MAX_UPLOAD_BYTES"),
        ("datasets", [b"1\n" * 100_000] * 11, 413, "MAX_UPLOAD_BYTES"),
        ("datasets", gzip.compress(b"1\n" * 5_000_000), 422, "2,000,000 bytes"),
        ("datasets", as_csv(pl.DataFrame(WIDE)), 422, "limit is 100"),
        ("fits", b" " * 20_001, 413, "MAX_JSON_BYTES"),
        ("fits", b'{"a":' * 9 + b"1" + b"}" * 9, 422, "MAX_JSON_DEPTH"),
        ("fits", {"data": columns(101)}, 422, "MAX_COLUMNS"),
        ("fits", {"data": columns(100), "model": {"polynomial": 20}}, 422, "MAX_CANDIDATES"),
        ("fits", {"data": columns(10), "model": {"polynomial": 6}}, 422, "MAX_JOB_MEMORY_BYTES"),
        ("fits", {"data": columns(1), "model": {"terms": ["+".join(["x0"] * 20)]}}, 422, "MAX_FORMULA_LENGTH"),
        ("fits", {"data": {"simulation": {"preset": "lorenz", "horizon": 1e100}}}, 422, "MAX_SIMULATION_STEPS"),
        ("fits", {"data": columns(1), "derived": {"sum": "+".join(["x0:1"] * 20)}}, 422, "MAX_FORMULA_LENGTH"),
        (
            "batches",
            {"data": columns(10), "model": {"polynomial": 6}, "each": {"window": 3}},
            422,
            "MAX_JOB_MEMORY_BYTES",
        ),
        ("simulations", {"preset": "lorenz", "paths": 100}, 422, "MAX_SIMULATION_STEPS"),
        ("studies", ENDLESS | {"sweep": {"horizon": [1, 1e6]}}, 422, "MAX_SIMULATION_STEPS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_limit(strict, route, body, status, limit):
    reply = strict.http.post(f"/v1/{route}", content=json.dumps(body) if isinstance(body, dict) else body)
    assert limit in problem(reply, status)


def test_a_forecast_is_weighed_before_it_is_accepted(strict):
    fit = strict.http.post("/v1/fits", json=quick_fit(), headers=WAIT).json()["id"]
    refused = strict.http.post("/v1/forecasts", json={"fit": fit, "paths": 20_001})
    assert "1,000,050 steps" in problem(refused, 422)


def test_a_full_queue_asks_for_a_retry_and_keeps_what_its_jobs_need(strict):
    http, other = strict.http, strict.client(SECOND_KEY)
    dataset = upload(http, as_csv(driven_pair()))
    blocker = submit(http, "studies", ENDLESS)
    psutil.Process(pid_of(strict, blocker)).send_signal(signal.SIGSTOP)
    try:
        queued = [submit(http, "fits", {"data": {"dataset": dataset}}) for _ in range(2)]
        refused = http.post("/v1/fits", json=quick_fit())
        assert "MAX_QUEUED_JOBS" in problem(refused, 429)
        assert int(refused.headers["retry-after"]) > 0
        others = submit(other, "fits", quick_fit())
        assert metric(http, "driftfit_queue_depth") == 3
        assert any(job in problem(http.delete(f"/v1/datasets/{dataset}"), 409) for job in queued)
        assert http.post(f"/v1/jobs/{queued[0]}/cancel").json()["status"] == "cancelled"
    finally:
        assert http.delete(f"/v1/jobs/{blocker}").status_code == 204
    assert result_of(http, queued[1])
    assert result_of(other, others)
    assert not strict.events("job started", job_id=queued[0])
    assert http.delete(f"/v1/datasets/{dataset}").status_code == 204


@pytest.mark.parametrize("key", [None, "wrong", FIRST_KEY[:-1], f"{FIRST_KEY},"])
def test_data_and_metrics_need_a_key(strict, key):
    stranger = strict.client(key)
    for reply in (stranger.get("/v1/jobs"), stranger.get("/metrics"), stranger.post("/v1/datasets", content=b"x\n1\n")):
        problem(reply, 401)
        assert reply.headers["www-authenticate"] == "Bearer"
    assert all(stranger.get(path).is_success for path in ("/healthz", "/readyz", "/docs", "/openapi.json"))


def test_with_a_key_any_host_name_will_do(strict):
    assert strict.http.get("/v1/jobs", headers={"Host": "driftfit.example"}).is_success


def test_each_key_sees_only_its_own(strict):
    other, headers = strict.client(SECOND_KEY), WAIT | {"Idempotency-Key": "shared"}
    job = strict.http.post("/v1/fits", files={"file": as_csv(driven_pair())}, headers=headers).json()
    at, dataset = f"/v1/jobs/{job['id']}", f"/v1/datasets/{job['dataset']}"
    for reply in (
        *(other.get(at + tail) for tail in ("", "/request", "/report", "/coefficients.csv", "/table")),
        *(other.get(dataset + tail) for tail in ("", "/data")),
        *(other.delete(path) for path in (at, dataset)),
        *(other.post(f"/v1/{route}", json={"fit": job["id"]}) for route in ("forecasts", "studies", "scores")),
        other.post(f"{at}/cancel"),
        other.post(f"{dataset}/rows", content=as_csv(driven_pair(5))),
        other.post("/v1/batches", json={"data": {"dataset": job["dataset"]}, "each": "column"}),
        other.post("/v1/fits", json={"data": {"dataset": job["dataset"]}}),
        other.post("/v1/fits", json={"data": columns(1), "model": {"kind": "cox", "events": job["dataset"]}}),
    ):
        problem(reply, 404)
    assert job["id"] not in other.get("/v1/jobs").text
    assert other.get("/v1/datasets").json()["items"] == []
    assert other.post("/v1/fits", json=quick_fit(), headers=headers).json()["status"] == "succeeded"
    assert strict.http.get(at).json() == job


def test_no_key_is_logged_or_stored(strict):
    strict.http.get(f"/v1/jobs/{SECOND_KEY}", headers={"X-Request-ID": "careless"})
    eventually(lambda: strict.events("request", request_id="careless"))
    for path in (strict.log, *strict.data_dir.glob("driftfit.sqlite*")):
        assert b"-test-key" not in path.read_bytes()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit")
@pytest.mark.parametrize("process", ["api", "helper", "compute"])
def test_a_write_that_fails_leaves_nothing_half_written(strict, process):
    """A limit on the size of files stands in for a full disk."""

    def files():
        return {
            path for name in ("storage", "scratch") for path in (strict.data_dir / name).rglob("*") if path.is_file()
        }

    def limit_files(size):
        for pid in [strict.process.pid] if process == "api" else [child.pid for child in strict.children(process)]:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    run(strict.http, "fits", quick_fit())
    before = files()
    limit_files(500_000)
    try:
        if process == "compute":
            error = strict.http.post("/v1/simulations", json={"preset": "lorenz", "horizon": 500}, headers=WAIT).json()[
                "error"
            ]
        else:
            error = strict.http.post("/v1/datasets", content=as_parquet(driven_pair(50_000))).json()
    finally:
        limit_files(resource.RLIM_INFINITY)
    assert (error["status"], error["type"]) == (507, "urn:driftfit:disk-full")
    assert files() <= before
    assert upload(strict.http, as_parquet(driven_pair(50_000)))


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"host": "0.0.0.0"}, "Set DRIFTFIT_API_KEYS"),
        ({"max_columns": "many"}, "DRIFTFIT_MAX_COLUMNS"),
        ({"database_url": "postgresql://me:hush-hush@127.0.0.1:{port}/db"}, "The database cannot be opened"),
    ],
)
def test_a_faulty_setup_ends_with_advice(tmp_path, settings, advice):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        filled = {name: value.format(port=silent.getsockname()[1]) for name, value in settings.items()}
        server = Server(tmp_path, **filled).start()
        try:
            assert server.process.wait(120) == 2
        finally:
            server.stop()
    output = server.log.read_text()
    assert advice in output
    assert "Traceback" not in output
    assert "hush-hush" not in output
