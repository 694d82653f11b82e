"""How proposals are adopted, and the loop that does it."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import systems
from driftfit.core.extensions import Proposal, extended
from driftfit.core.fitting import read_model, settle
from driftfit.core.models.dictionary import estimation
from driftfit.core.models.dictionary.model import DictionaryDrift
from driftfit.core.runtime import Runtime
from driftfit.core.sampling.scheme import Scheme
from driftfit.core.sampling.steps import Steps
from driftfit.core.spec.data import Selection
from driftfit.core.spec.fit import FitRequest
from driftfit.core.tables import as_table, observations_of
from tests.core.support import draw


def test_changes_that_explain_nothing_are_adopted_together():
    scheme = extended(Scheme(), [Proposal({"order": 4}), None, Proposal({"lag": 1}, is_worth_a_refit=False)])
    assert (scheme.order, scheme.lag) == (4, 1)
    assert extended(Scheme(), [None, Proposal({"lag": 1}, is_worth_a_refit=False)]) is None


def test_of_rival_explanations_the_best_is_adopted_alone():
    scheme = extended(Scheme(), [Proposal({"order": 4}), Proposal({"smooth": True}, 9), Proposal({"lag": 1}, 16)])
    assert (scheme.order, scheme.smooth, scheme.lag) == (1, False, 1)


@pytest.mark.parametrize(("asked", "lag", "passes"), [("auto", 1, 2), ("euler", 0, 1)])
def test_a_listed_extension_is_adopted_and_refitted_once(monkeypatch, asked, lag, passes):
    made, first_pass = [], estimation.first_pass
    monkeypatch.setattr(estimation, "first_pass", lambda *arguments: made.append(1) or first_pass(*arguments))
    lagged = [lambda pilot: None if pilot.scheme.lag else Proposal({"lag": 1})]
    monkeypatch.setattr(DictionaryDrift, "extensions", lambda self: lagged)
    case = draw(systems.network(0.1, 3000, size=3))
    request = FitRequest.model_validate(case.request | {"estimator": {"scheme": asked}})
    model = read_model(as_table(case.table), request, Runtime())
    assert not made
    assert (settle(model, request.estimator).scheme.lag, len(made)) == (lag, passes)


def test_no_rule_reaches_past_a_gap_or_the_change_of_a_held_input():
    time = np.array([0, 1, 2, 3.5, 4, 5, 6, 30, 31, 32, 33])
    u = np.array([0, 0, 0, 0, 1, 2, 2, 2, 2, 2, 2.0])
    table = as_table({"t": time, "x": 3 * time + 1, "u": u})
    observations = observations_of(table, Selection(time="t", columns=["x"], inputs=["u"], detect=False))
    scheme = Scheme(4, longest=5, held=frozenset("u"))
    steps = Steps.between(observations, scheme, 0, len(time) + 4)
    nodes = np.arange(10) + np.arange(4)[:, None]
    nodes[1] = steps.ends[:10]
    integrals = (steps.weights(4, 0, 10) * steps.values.prod(axis=0)[nodes]).sum(axis=0)
    assert integrals == pytest.approx(u[:-1] * np.diff(1.5 * time**2 + time) * (np.diff(time) < 5))
    assert not Steps.between(observations, replace(scheme, held=frozenset()), 0, len(time)).changes.size
