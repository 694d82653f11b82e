import pytest

from tests.worker.chaos import chaos


@pytest.mark.parametrize(("mode", "kills"), [("embedded", 2), ("celery", 5)])
def test_a_short_chaos_run_loses_nothing(tmp_path, mode, kills):
    chaos(mode, tmp_path, jobs=20, kills=kills, seed=1, lease_seconds=3)
