import json

import pytest

from driftfit.core.errors import InputError
from driftfit.core.runtime import Runtime
from driftfit.core.spec.study import StudyRequest
from driftfit.core.studies import run_study
from tests.core.studies.support import PAIR, scattered, study
from tests.documents import ROOT, code_blocks, run_python

NETWORK = {"preset": {"name": "ornstein_uhlenbeck", "variables": 4}, "horizon": 30}
EXAMPLES = sorted((ROOT / "examples" / "studies").glob("*.json"))


@pytest.mark.parametrize("workers", [2, 5])
def test_the_answer_does_not_depend_on_the_workers(workers):
    request = StudyRequest.model_validate({"simulation": NETWORK, "sweep": {"horizon": [20, 40]}, "replicates": 7})
    parts, progress = [], []
    apart = scattered(request, workers, parts, lambda done, _: progress.append(done))
    alone = run_study(request.model_copy(update={"seed": apart.settings["seed"]}), Runtime(threads=1))
    assert apart.model_dump_json() == alone.model_dump_json()
    assert len(parts) >= 2 * workers
    assert progress == [done / 14 for done in range(15)]


def test_a_replicate_is_the_same_in_every_study_with_its_seed():
    def values(point=0, estimator=0, **request):
        return study(**request).points[point].outcomes[estimator].statistic.values

    larger = values(1, 1, replicates=6, sweep={"horizon": [100, 50]}, estimators=[{"method": "mle"}, {}])
    assert values() == larger[:4] == values(simulation=PAIR | {"seed": 1}, seed=None) != values(seed=2)


def test_a_presets_truth_is_the_same_along_a_sweep_of_the_horizon():
    short, long = study(simulation=NETWORK, sweep={"horizon": [10, 300]}).points
    assert short.example_truth == long.example_truth
    assert long.outcomes[0].l2_error.mean < short.outcomes[0].l2_error.mean / 2


def test_a_sweep_of_the_step_keeps_the_horizon_and_shows_the_euler_bias():
    simulation = {"model": {}, "values": {"x:x": -1}, "dt": 0.1}
    result = study(simulation=simulation, sweep={"dt": [0.1, 0.8]}, estimators=[{"scheme": "euler"}])
    fine, coarse = (point.outcomes[0] for point in result.points)
    assert coarse.l1_error.mean == pytest.approx(1 - (1 - 2.71828**-0.8) / 0.8, abs=0.06)
    assert fine.l1_error.mean < 0.12
    assert (result.settings["simulation"]["horizon"], result.record_lengths) == (1000, [])


def test_a_sweep_of_candidates_resizes_a_preset_or_cuts_a_list():
    sized = study(simulation=NETWORK, sweep={"candidates": [2, 3]}, replicates=2)
    assert [len(point.example_truth) for point in sized.points] == [4, 9]
    listed = study(model={"terms": ["sin(x)", "x*y", "y^3"]}, sweep={"candidates": [1, 3]}, replicates=2)
    assert [len(point.example_truth) for point in listed.points] == [6, 10]
    assert all({t: v for t, v in point.example_truth.items() if v} == PAIR["values"] for point in listed.points)


def test_a_scheme_that_does_not_match_an_euler_chain_is_noted():
    estimators = [{"label": "matched", "scheme": "euler"}, {"label": "corrected"}]
    (note,) = study(simulation=PAIR | {"scheme": "euler"}, estimators=estimators, replicates=2).notes
    assert "which corrected will take for a continuous process" in note


def test_estimators_get_distinct_labels():
    estimators = [{}, {}, {"label": "adaptive_lasso #2"}, {"method": "bridge", "q": 0.3, "keep": ["x:x"]}]
    labels = study(estimators=estimators, replicates=2).estimators
    assert labels == ["adaptive_lasso", "adaptive_lasso #2", "adaptive_lasso #2 #2", "bridge (q=0.3, keep)"]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"fit": "an id"}, "either a `simulation` or"),
        ({"simulation": None, "fit": "an id"}, "running service"),
        ({"initial": 1}, "go with a `fit`"),
        ({"sweep": {"horizon": [5], "dt": [1]}}, "exactly one"),
        ({"sweep": {"horizon": [0.01, 5]}}, "cannot set `horizon` to 0.01: .* shorter than one step"),
        ({"simulation": {"preset": "paper"}, "sweep": {"candidates": [5, 501]}}, "`candidates` to 501"),
        ({"simulation": {"preset": "hawkes"}, "sweep": {"dt": [1]}}, "has no step"),
        ({"sweep": {"candidates": [2]}}, "needs a preset that has a size"),
        ({"model": {"terms": ["x^2"]}, "sweep": {"candidates": [2]}}, "lists only 1"),
        ({"model": {"polynomial": None, "terms": ["x"]}}, "cannot express"),
        ({"simulation": PAIR | {"values": {"x:x^5": 1}}}, "not among the model's candidates"),
    ],
)
def test_a_bad_request_is_told_why(request_, message):
    with pytest.raises(ValueError, match=message):
        study(**request_)


def test_a_study_that_cannot_fit_anything_stops_early():
    progress = []
    with pytest.raises(InputError, match="No replicate gave a fit"):
        study(
            runtime=Runtime(lambda done, _: progress.append(done), 1), estimators=[{"keep": ["q"]}], replicates=10_000
        )
    assert max(progress) < 0.02


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_each_example_runs_when_shrunk(path):
    request = json.loads(path.read_text())
    sweep = StudyRequest.model_validate(request).sweep
    request |= {"replicates": 2, "sweep": {sweep.over: [sweep.points[-1 if sweep.dt else 0]]}}
    if request["simulation"].get("horizon", 0) > 20:
        request["simulation"]["horizon"] = 20
    outcomes = run_study(StudyRequest.model_validate(request), Runtime(threads=1)).points[0].outcomes
    assert [(each.estimator, each.succeeded) for each in outcomes] == [(e["label"], 2) for e in request["estimators"]]
    assert f"`{path.name}`" in (ROOT / "docs" / "studies.md").read_text("utf-8")


def test_the_documented_requests_work():
    assert run_python("studies.md")["result"].record_lengths[0].all_terms
    for block in code_blocks("studies.md", "json"):
        StudyRequest.model_validate_json(block)
