import tarfile

import polars as pl
from polars.testing import assert_frame_equal

from driftfit.service.resources import Job
from tests.jobs import ended, run
from tests.processes import Server
from tests.service.first_version import ARCHIVE, TABLE


def test_a_data_folder_of_the_first_version_is_served_and_its_work_goes_on(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path / "data", filter="data")
    with Server(tmp_path, concurrency=1) as server:
        http = server.http
        jobs = [ended(http, job["id"]) for job in reversed(http.get("/v1/jobs").json()["items"])]
        fit, failed, simulation, study, _, interrupted = (Job.model_validate(job).root for job in jobs)
        assert [job["status"] for job in jobs] == ["succeeded", "failed", *["succeeded"] * 4]
        assert "positive" in failed.error.detail
        assert (interrupted.attempts, interrupted.result.support) == (2, fit.result.support)
        assert_frame_equal(pl.read_csv(http.get(f"/v1/datasets/{fit.dataset}/data").content), TABLE)
        assert http.get(f"/v1/datasets/{simulation.result.dataset}").json()["rows"] == simulation.result.rows
        assert all(http.get(f"/v1/jobs/{job.id}/report").is_success for job in (fit, study))
        assert run(http, "forecasts", {"fit": fit.id, "paths": 10})
