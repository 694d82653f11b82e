import json

import pytest

from driftfit.core import fit
from tests.documents import code_blocks, run_python


def test_the_python_examples_agree_with_each_other():
    variables = run_python("point-processes.md")
    counted, timed = ([c["estimate"] for c in variables[name]["coefficients"][1:]] for name in ("counted", "timed"))
    assert timed == pytest.approx(counted, 1e-4)


def test_the_requests_find_what_they_simulate():
    cox, hawkes = (fit(spec=json.loads(block)) for block in code_blocks("point-processes.md", "json"))
    assert cox["support"] == ["light"]
    assert cox["coefficients"][1]["estimate"] == pytest.approx(0.8, abs=0.04)
    assert hawkes["support"] == ["buy:buy", "sell:buy"]
    assert hawkes["derived"]["decay"]["estimate"] == pytest.approx(2, 0.15)
