import numpy as np
import pytest
from scipy import stats

import driftfit.core
from driftfit.core.errors import InputError
from driftfit.core.result.study import Outcome, StudyPoint
from driftfit.core.simulation import simulate
from driftfit.core.spec.simulation import SimulationSpec
from driftfit.core.studies import measures
from driftfit.core.studies.replicate import replicate_seed
from driftfit.core.studies.tally import record_lengths
from driftfit.core.tables import observations_of
from driftfit.service.reports import study_report
from tests.core.studies.support import PAIR, study

LASSO = {"method": "lasso", "tuning": "aic", "refit": False}


def test_figures_are_those_of_separate_fits():
    simulation, count = PAIR | {"horizon": 30}, 8
    result = study(simulation=simulation, estimators=[{}, LASSO], replicates=count, level=0.8)
    for outcome, estimator in zip(result.points[0].outcomes, [{}, LASSO], strict=True):
        data = [{"simulation": simulation | {"seed": replicate_seed(1, number)}} for number in range(count)]
        fits = [driftfit.core.fit(None, {"data": each, "estimator": estimator, "level": 0.8}) for each in data]
        truth, terms = PAIR["values"], ["x:x", "x:y", "y:x", "y:y"]
        found = [{each["name"]: each for each in fit["coefficients"] if each["name"] in terms} for fit in fits]
        errors = np.array([[f[t]["estimate"] if t in f else 0 for t in terms] for f in found]) - [-1, 0, 0.6, -1]
        supports = [{*fit["support"]} for fit in fits]
        wrong = np.array([len(each ^ truth.keys()) for each in supports])
        assert wrong.any()
        for measure, values in [
            (outcome.support_errors, wrong),
            (outcome.l1_error, np.abs(errors).sum(axis=1)),
            (outcome.l2_error, np.linalg.norm(errors, axis=1)),
        ]:
            assert (measure.mean, measure.mc_error) == pytest.approx((values.mean(), stats.sem(values)))
        assert outcome.exact_support.mean == np.mean(wrong == 0)
        assert outcome.any_false_term.mean == np.mean(["x:y" in each for each in supports])
        assert outcome.all_true_terms.mean == np.mean([truth.keys() <= each for each in supports])
        assert {t: m.mean for t, m in outcome.detection.items()} == {
            t: np.mean([t in s for s in supports]) for t in truth
        }
        held = [c["ci"][0] <= truth.get(t, 0) <= c["ci"][1] for f in found for t, c in f.items()]
        assert outcome.coverage.mean == pytest.approx(np.mean(held))
        assert outcome.example == {t: c["estimate"] for t, c in found[0].items()}
    assert result.points[0].example_truth == {"x:x": -1, "x:y": 0, "y:x": 0.6, "y:y": -1}


def test_the_statistic_is_the_papers_formula():
    model = {"polynomial": None, "shared": ["-self", "cos(self)", "sin(3*self)"], "noise": 1}
    simulation = {"model": model, "values": {"-self": 1, "cos(self)": 1}, "dt": 0.05, "horizon": 300, "scheme": "euler"}
    outcome = study(simulation=simulation, estimators=[LASSO | {"scheme": "euler"}]).points[0].outcomes[0]
    simulated = simulate(SimulationSpec.model_validate(simulation | {"seed": replicate_seed(1, 0)}))
    paths = observations_of(simulated.table, simulated.selection).complete()
    x = paths.read(0, paths.rows - 1).values[0]
    terms = np.array([-x, np.cos(x)])
    spread = np.sqrt(np.linalg.inv(terms @ terms.T / len(x)).sum())
    error = outcome.example["-self"] + outcome.example["cos(self)"] - 2
    assert outcome.statistic.values[0] == pytest.approx(np.sqrt(300) * error / spread, rel=0.01)


def test_a_long_record_gives_a_normal_statistic_and_the_stated_coverage():
    outcome = study(simulation=PAIR | {"horizon": 600}, replicates=80, level=0.8).points[0].outcomes[0]
    assert stats.kstest(outcome.statistic.values, "norm").pvalue > 0.001
    assert abs(outcome.statistic.std - 1) < 3.5 * outcome.statistic.std_mc_error < 0.4
    assert abs(outcome.coverage.mean - 0.8) < 3.5 * outcome.coverage.mc_error < 0.15


def _clustered(rng):
    counts = rng.integers(1, 9, 60)
    return measures.pooled_share(rng.binomial(counts, rng.beta(0.8, 0.2, 60)).tolist(), counts.tolist())


@pytest.mark.parametrize(
    ("draw", "value", "error"),
    [
        (lambda rng: measures.share(int(rng.binomial(60, 0.7)), 60), "mean", "mc_error"),
        (_clustered, "mean", "mc_error"),
        (lambda rng: measures.statistic(rng.laplace(size=400).tolist()), "std", "std_mc_error"),
    ],
)
def test_monte_carlo_errors_match_the_scatter_between_studies(draw, value, error):
    rng = np.random.default_rng(0)
    found = [draw(rng) for _ in range(1000)]
    scatter = np.std([getattr(each, value) for each in found])
    assert np.mean([getattr(each, error) for each in found]) == pytest.approx(scatter, rel=0.1)


def test_a_share_of_all_or_none_still_has_an_error():
    for hits in (0, 25):
        low, high = stats.binomtest(hits, 25).proportion_ci(2 * stats.norm.cdf(1) - 1, "wilson")
        assert measures.share(hits, 25).mc_error == pytest.approx((high - low) / 2)


def test_records_that_blow_up_count_against_finding_the_terms():
    unstable = {"model": {"polynomial": 2, "noise": 0.55}, "values": {"x:x": -1, "x:x^2": 0.8}, "initial": 0}
    result = study(simulation=unstable | {"dt": 0.05, "horizon": 15}, estimators=[{"method": "mle"}], replicates=16)
    outcome = result.points[0].outcomes[0]
    assert 2 < outcome.failed == 16 - outcome.succeeded < 14
    assert [(each.count, "blew up" in each.message) for each in outcome.failures] == [(outcome.failed, True)]
    assert outcome.missed_terms.mean == 0
    assert outcome.exact_support.mean == outcome.detection["x:x"].mean == outcome.succeeded / 16


def test_one_estimators_failure_leaves_the_others():
    sound, failing = study(estimators=[{}, {"keep": ["x:q"]}]).points[0].outcomes
    assert (sound.failed, failing.failed, failing.l2_error, failing.exact_support.mean) == (0, 4, None, 0)
    assert "`keep` names 'x:q'" in failing.failures[0].message
    with pytest.raises(InputError, match=r"No replicate gave a fit\. `keep` names 'x:q'"):
        study(estimators=[{"keep": ["x:q"]}])


def test_a_record_length_must_hold_at_every_longer_horizon():
    def point(value, a, b):
        shares = {"a": measures.share(a, 10), "b": measures.share(b, 10)}
        outcome = Outcome(estimator="e", succeeded=10, failed=0, detection=shares, all_true_terms=shares["b"])
        return StudyPoint(value=value, outcomes=[outcome], example_truth={})

    (length,) = record_lengths([point(1, 9, 9), point(2, 7, 9), point(4, 8, 9), point(8, 10, 7)], 0.8)
    assert (length.terms, length.all_terms) == ({"a": 4, "b": None}, None)


def test_the_report_tells_a_declined_interval_from_a_wrong_one():
    simulation = {"preset": "paper", "scheme": "euler", "horizon": 10}
    result = study(simulation=simulation, estimators=[{"method": "mle", "scheme": "euler"}], replicates=2)
    outcome, page = result.points[0].outcomes[0], study_report(result)
    assert outcome.no_interval.mean > 0.5 >= outcome.coverage.mean
    assert f"Up to {outcome.no_interval.mean:.0%} of its terms get no interval" in page
    assert "A study of the preset paper" in page
