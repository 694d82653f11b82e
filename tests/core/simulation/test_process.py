"""Processes that no request can write yet, simulated and stored through the one description."""

import numpy as np

from driftfit.core.formulas import parse
from driftfit.core.process import NoiseTerm, Observed, Process
from driftfit.core.process.fitted import Fitted, restored, stored
from driftfit.core.result.process import StoredProcess
from driftfit.core.runtime import Runtime
from driftfit.core.simulation import SimulationSpec, simulate_process
from tests.core.simulation.support import assert_mean, column, scalar

SPRING = Process(
    states=("x", "v"),
    drift=(parse("v"), parse("-k*x - v")),
    noise=((), (NoiseTerm(0, 1.0, parse("s")),)),
    observed=(Observed("reading", parse("gain*x + 3"), 0.5),),
    values={"k": 4.0, "s": 2.0, "gain": 2.0},
)


def test_a_hidden_state_is_seen_only_through_the_observation():
    """The variance of x is s²/2k."""
    spec = SimulationSpec.model_validate({"model": scalar("0", "1"), "dt": 0.2, "horizon": 10_000, "seed": 1})
    table = simulate_process(SPRING, spec, Runtime()).table
    assert list(table.by_name) == ["t", "reading"]
    assert_mean(np.square(column(table, "reading") - 3), 2**2 * 0.5 + 0.5**2, resolution=0.03)


def test_a_stored_process_comes_back_whole():
    text = stored(Fitted(SPRING, 7.0, {"x": 1.0, "v": 0.0})).model_dump_json()
    back = restored(StoredProcess.model_validate_json(text)).process
    assert back.names == SPRING.names == ("k", "s", "gain")
    assert [each.tree for each in back.written_out().formulas] == [each.tree for each in SPRING.written_out().formulas]
    assert back.observed[0].noise == 0.5
