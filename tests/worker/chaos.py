"""A seeded run of jobs under random kills. The full form: `python -m tests.worker.chaos embedded` or `celery`."""

import argparse
import random
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.jobs import WAIT, as_csv, assert_close, driven_pair, metric, quick_fit, study
from tests.processes import Server, eventually
from tests.worker.cluster import cluster

REQUESTS = [
    *(("fits", {"json": quick_fit(seed)}) for seed in range(2)),
    (
        "fits",
        {"json": {"data": {"simulation": {"preset": "lorenz", "horizon": 500, "seed": 1}}, "model": {"polynomial": 3}}},
    ),
    ("fits", {"files": {"file": as_csv(driven_pair())}}),
    ("studies", {"json": study(12)}),
    ("simulations", {"json": quick_fit()["data"]["simulation"]}),
]


def restart(process):
    process.kill()
    process.start()


def kill_a_compute_process(runner):
    """The one that was last given a job."""
    with suppress(psutil.Error, IndexError):
        pid = runner.events("job started")[-1]["pid"]
        children = runner.children("compute")
        next((child for child in children if child.pid == pid), children[0]).kill()


@contextmanager
def system_under_test(mode, folder, settings):
    """The API, the processes that run jobs, and the faults by name."""
    if mode == "embedded":
        with Server(folder, **settings) as api:
            yield api, [api], {"compute": kill_a_compute_process, "service": restart}
        return
    with cluster(folder, **settings) as system:
        faults = {"compute": kill_a_compute_process, "worker": restart}
        for name in ("api", "redis", "postgres"):
            faults[name] = lambda _, name=name: restart(getattr(system, name))
        yield system.api, system.workers, faults


def accepted(http, number, route, body):
    """Retries with one key, as a careful client would, until the job is accepted."""

    def attempt():
        reply = http.post(f"/v1/{route}", headers={"Idempotency-Key": str(number)}, **body)
        assert reply.status_code in (202, 503), reply.text
        return reply.is_success and reply.json()["id"]

    return eventually(attempt, "a job to be accepted")


def final(http, job):
    return eventually(lambda: (reply := http.get(f"/v1/jobs/{job}", headers=WAIT)).is_success and reply.json())


def answer(job):
    """A simulation's result holds the id of its own dataset, so only the rest can be compared."""
    assert job["status"] == "succeeded", job
    return job["result"]["truth"] if job["kind"] == "simulation" else job["result"]


def chaos(mode, folder, jobs, kills, seed, **settings):
    """Raises unless every job succeeded exactly once, with the answer of an undisturbed run. Returns some counts."""
    rng = random.Random(seed)
    with system_under_test(mode, folder, settings) as (api, runners, faults):
        http = api.http
        submitted = {accepted(http, f"calm {kind}", *request): kind for kind, request in enumerate(REQUESTS)}
        expected = [answer(final(http, job)) for job in submitted]
        plan = (rng.sample(list(faults), len(faults)) * kills)[:kills]
        for fault, numbers in zip(plan, [range(start, jobs, kills) for start in range(kills)], strict=True):
            victim = rng.choice(runners)
            victim.wait_until_ready()
            for number in numbers:
                kind = rng.randrange(len(REQUESTS))
                submitted[accepted(http, number, *REQUESTS[kind])] = kind
            time.sleep(rng.uniform(0, 0.2))
            faults[fault](victim)

        outcomes = [final(http, job) for job in submitted]
        for outcome, kind in zip(outcomes, submitted.values(), strict=True):
            assert_close(answer(outcome), expected[kind])
        listed = http.get("/v1/jobs?limit=1000").json()["items"]
        assert len(listed) == len(submitted) == jobs + len(REQUESTS)
        for kind, count in Counter(job["kind"] for job in listed).items():
            assert metric(http, f'driftfit_jobs_total{{kind="{kind}",status="succeeded"}}') == count
        made = [job for job in listed if job["dataset"] or job["kind"] == "simulation"]
        assert len(http.get("/v1/datasets?limit=1000").json()["items"]) == len(made)
        eventually(
            lambda: len(list(api.data_dir.glob("storage/jobs/*/*/result.json"))) == len(listed), "one result each"
        )
        return {"jobs": jobs, "kills": dict(Counter(plan)), "run again": sum(job["attempts"] > 1 for job in outcomes)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["embedded", "celery"])
    for name, default in (("jobs", 200), ("kills", 20), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    with tempfile.TemporaryDirectory() as scratch:
        print(chaos(folder=Path(scratch), **vars(parser.parse_args())))
