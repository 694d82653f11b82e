"""How first_version.tar.gz was made: `python -m tests.service.first_version`.

Once a version is released its folder stands for what users have, and is never made again.
"""

import tarfile
import tempfile
from pathlib import Path

from tests.jobs import as_csv, driven_pair, pid_of, result_of, run, study, submit, upload
from tests.processes import Server

ARCHIVE = Path(__file__).with_suffix(".tar.gz")
TABLE = driven_pair(600)


def write(folder):
    """A dataset, a job of each kind, a failed one, and one that was running when the service stopped."""
    with Server(folder, concurrency=1) as server:
        http = server.http
        request = {"data": {"dataset": upload(http, as_csv(TABLE))}}
        fit = submit(http, "fits", request)
        result_of(http, fit)
        submit(http, "fits", {"data": request["data"] | {"transform": "log"}})
        run(http, "simulations", {"preset": "lorenz", "horizon": 1, "seed": 1})
        run(http, "studies", study(2))
        run(http, "forecasts", {"fit": fit, "paths": 10, "sample_paths": 0})
        server.children("compute")[0].suspend()
        pid_of(server, submit(http, "fits", request))
    with tarfile.open(ARCHIVE, "w:gz") as archive:
        for name in ("driftfit.sqlite", "storage"):
            archive.add(server.data_dir / name, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
