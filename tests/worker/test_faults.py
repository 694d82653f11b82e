"""The embedded service, with its processes killed, frozen and starved.

A stopped compute process stands in for a long job: it keeps its lease, and uses no time that other tests need.
"""

import os
import signal

import psutil
import pytest

from tests.jobs import ENDLESS, assert_close, ended, metric, pid_of, quick_fit, result_of, run, study, submit
from tests.processes import Server, eventually, is_gone


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    with Server(folder, cores=2, lease_seconds=4, drain_seconds=120) as server:
        yield server


def held(server, request):
    """A fit that has started and cannot end, with the compute processes that hold it up."""
    eventually(lambda: len(server.children("compute")) == 2 and metric(server.http, "driftfit_jobs_running") == 0)
    run(server.http, "fits", quick_fit())
    frozen = server.children("compute")
    for child in frozen:
        child.suspend()
    job = submit(server.http, "fits", request)
    pid = pid_of(server, job)
    for child in frozen:
        if child.pid != pid:
            child.resume()
    return job, psutil.Process(pid)


def test_a_job_alone_gets_every_core_and_a_second_one_its_share(server):
    first, process = held(server, quick_fit())
    second = submit(server.http, "fits", quick_fit())
    result_of(server.http, second)
    process.resume()
    assert_close(result_of(server.http, first), result_of(server.http, second))
    assert [server.events("job started", job_id=job)[0]["cores"] for job in (first, second)] == [2, 1]


def test_studies_that_hold_every_slot_do_their_own_parts(server):
    alone = run(server.http, "studies", study(24))
    jobs = [submit(server.http, "studies", study(24)) for _ in range(3)]
    for job in jobs:
        assert_close(result_of(server.http, job), alone)
    assert metric(server.http, 'driftfit_jobs_total{kind="part",status="succeeded"}') > 0
    eventually(lambda: not list(server.data_dir.glob("storage/jobs/*/*/parts")), "parts to be swept")


def test_a_job_outlives_its_process(server):
    job, process = held(server, quick_fit())
    process.kill()
    assert_close(result_of(server.http, job), run(server.http, "fits", quick_fit()))
    assert ended(server.http, job)["attempts"] == 2


def test_a_job_that_always_crashes_fails_and_harms_no_other(server):
    job = submit(server.http, "studies", ENDLESS)
    others = []
    for attempt in (1, 2, 3):
        os.kill(pid_of(server, job, attempt), signal.SIGKILL)
        others.append(submit(server.http, "fits", quick_fit()))
    failed = ended(server.http, job)
    assert (failed["status"], failed["attempts"]) == ("failed", 3)
    assert "crashed its process 3 times, last by signal 9" in failed["error"]["detail"]
    assert {ended(server.http, other)["status"] for other in others} == {"succeeded"}


def test_cancel_kills_the_work(server):
    job, process = held(server, quick_fit())
    assert server.http.post(f"/v1/jobs/{job}/cancel").json()["status"] == "cancelled"
    eventually(lambda: is_gone(process.pid), "the process to be killed", seconds=30)
    assert (ended(server.http, job)["status"], ended(server.http, job)["result"]) == ("cancelled", None)


def test_sigterm_lets_a_running_job_finish_and_starts_no_other(server):
    job, process = held(server, quick_fit())
    server.process.terminate()
    eventually(lambda: server.http.get("/readyz").status_code == 503)
    late = submit(server.http, "fits", quick_fit())
    process.resume()
    assert server.process.wait(120) == 0
    assert server.events("job ended", job_id=job, outcome="succeeded")
    assert not server.events("job started", job_id=late)
    server.start().wait_until_ready()
    assert [ended(server.http, each)["attempts"] for each in (job, late)] == [1, 1]


def test_kill_of_the_whole_service_loses_no_job_and_leaves_no_process(server):
    finished = submit(server.http, "fits", quick_fit())
    expected = result_of(server.http, finished)
    job, process = held(server, quick_fit())
    children = [child.pid for child in server.children()]
    server.kill()
    process.resume()
    eventually(lambda: all(map(is_gone, children)), "the children to die", seconds=30)

    server.start()
    # It is sent while the compute processes are still warming up.
    early = eventually(lambda: submit(server.http, "fits", quick_fit()))
    assert result_of(server.http, finished) == expected
    for each in (job, early):
        assert_close(result_of(server.http, each), expected)
    assert len(list(server.data_dir.glob("scratch/process-*"))) == 1


def test_a_process_past_the_time_limit_is_killed(tmp_path):
    with Server(tmp_path, concurrency=1, max_job_seconds=3, max_job_memory_bytes="600MB", drain_seconds=0) as server:
        (process,) = server.children("compute")
        process.suspend()
        slow = ended(server.http, submit(server.http, "fits", quick_fit()))
        assert "MAX_JOB_SECONDS" in slow["error"]["detail"]
        assert is_gone(process.pid)


def test_a_process_past_the_memory_limit_is_killed(tmp_path):
    """No interpreter fits in this limit, but the request is small enough to pass the estimate."""
    with Server(tmp_path, concurrency=1, max_job_memory_bytes="20MB") as server:
        job = ended(server.http, submit(server.http, "studies", study(1000)))
        assert (job["status"], job["attempts"]) == ("failed", 1)
        assert "MAX_JOB_MEMORY_BYTES" in job["error"]["detail"]
