"""docs/example.md, on a simulated index."""

import numba
import numpy as np
import polars as pl
import pytest

from benchmarks.processes import nonlinear_path
from tests.core.support import covers
from tests.documents import run_python


def test_the_example_finds_the_model_that_made_the_record(tmp_path, monkeypatch):
    drift, noise = numba.njit(lambda x: 0.3 * x * (20 - x)), numba.njit(lambda x: 0.25 * x**1.5)
    index = nonlinear_path(np.random.default_rng(0), drift, noise, [20.0], 1 / 252, 4000, 10)[:, 0]
    days = np.busday_offset("2001-01-02", np.arange(len(index)))
    pl.DataFrame({"DATE": days, "CLOSE": index}).write_csv(tmp_path / "index.csv", float_precision=2)
    monkeypatch.chdir(tmp_path)
    found = run_python("example.md")
    assert found["best"] == "3/2" and covers(found["half_life"], np.log(2) / 6)
    own, other = (found["rivals"][name]["held_out"] for name in ("3/2", "CIR"))
    assert own["observations"] == other["observations"] == 2000 and own["log_likelihood"] > other["log_likelihood"] + 10
    assert found["rows"]["residual(CLOSE)"].std() == pytest.approx(1, abs=0.02)
    assert found["ahead"]["dates"][-1] == str(np.busday_offset(days[-1], 63))


@pytest.mark.parametrize("page", ["scores.md", "quantities.md"])
def test_the_pages_run(page):
    run_python(page)
