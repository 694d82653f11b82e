import copy
import csv
import io
import json
import pickle
import pprint
from datetime import date
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

from driftfit.core import batch, fit, forecast, score, simulate
from driftfit.core.estimator import SparseDrift, likelihood_scorer
from driftfit.core.result.base import Figure
from driftfit.core.wording.numbers import estimate_and_interval
from driftfit.service.reports import coefficients_csv, fit_report
from tests.core.forecasts.support import relaxing
from tests.core.support import estimates

RECORD, LATER = {"x": relaxing(1500)}, {"x": relaxing(300, seed=1)}
EULER = {"model": {"noise": 1}, "estimator": {"scheme": "euler"}}


@pytest.fixture(scope="module")
def chain():
    return fit(RECORD, EULER)


@pytest.fixture(scope="module")
def results(chain):
    drawn = simulate({"model": {}, "values": {"x:x": -1}, "horizon": 1})
    return [
        chain,
        forecast(chain, {"paths": 20}),
        score(chain, LATER),
        drawn,
        batch(RECORD, EULER | {"each": "column"}),
    ]


def chain_residuals(result, x):
    values = estimates(result)
    return np.diff(x) - values.get("x:1", 0) - values["x:x"] * x[:-1]


def test_every_result_is_a_dict_that_survives_copying(results):
    for result in results:
        assert json.loads(json.dumps(result, allow_nan=False)) == result
        assert pprint.pformat(result) == pprint.pformat(dict(result))
        for other in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result), copy.copy(result)):
            assert other == result and other.to_frame().equals(result.to_frame())
            assert (other.summary(), other._repr_html_()) == (result.summary(), result._repr_html_())


def test_the_coefficients_frame_is_the_csv(chain):
    rows = list(csv.DictReader(io.StringIO(coefficients_csv(chain.fit.result))))
    frame = chain.to_frame()
    assert frame.columns == list(rows[0])
    assert frame["name"].to_list() == [row["name"] for row in rows]
    for name in ("estimate", "ci_lower", "ci_upper", "wald_lower", "probability"):
        assert frame[name].to_list() == [float(row[name]) if row[name] else None for row in rows]


def test_a_forecast_from_a_pickled_fit_follows_the_chain(chain):
    spec = {"horizon": 3, "initial": {"x": 10}, "quantiles": np.array([0.1, 0.9]), "paths": 4000, "seed": 1}
    frame = forecast(pickle.loads(pickle.dumps(chain)), spec | {"parameter_uncertainty": False}).to_frame()
    assert frame.columns == ["column", "time", "mean", "std", "q0.1", "q0.9"]
    assert frame["time"].to_list() == [1499, 1500, 1501, 1502]
    mean = 10 - chain_residuals(chain, np.array([10.0, 10.0]))[0]
    assert frame.row(1)[2:] == pytest.approx([mean, 1, *norm.ppf([0.1, 0.9], mean)], abs=0.1)


def test_a_forecasts_frame_has_real_dates():
    months = np.arange("2000-01", "2020-01", dtype="datetime64[M]").astype("datetime64[D]")
    result = fit({"date": months, "x": relaxing(240)}, {"data": {"calendar": "months"}})
    assert forecast(result, {"paths": 5}).to_frame()["date"][:2].to_list() == [date(2019, 12, 1), date(2020, 1, 1)]


def test_a_score_is_the_chains_own_likelihood(chain):
    scored, residuals = score(chain, LATER), chain_residuals(chain, LATER["x"])
    assert scored["log_likelihood"] == pytest.approx(norm.logpdf(residuals).sum())
    assert scored.to_frame()["residual(x)"].drop_nulls().to_numpy() == pytest.approx(residuals)

    estimator = SparseDrift(spec=EULER).fit(RECORD)
    assert estimator.log_likelihood(LATER["x"][:, None]) == pytest.approx(norm.logpdf(residuals).sum())
    assert likelihood_scorer(estimator, LATER) == pytest.approx(norm.logpdf(residuals).mean())


def test_a_simulation_comes_with_the_request_that_fits_it():
    drawn = simulate({"model": {"kind": "cox"}, "values": {"1": 1, "u": 0.8}, "event_times": True, "seed": 1})
    assert (drawn["truth"], drawn["rows"]) == ({"1": 1, "u": 0.8}, drawn.to_frame().height)
    found = fit(drawn.to_frame(), drawn["fit_request"], events=drawn.events)
    assert estimates(found) == pytest.approx(drawn["truth"], abs=0.2)
    own = score(found, drawn.to_frame(), events=drawn.events)
    assert own["log_likelihood"] == pytest.approx(found["log_likelihood"])


def test_a_batchs_frame_has_the_fit_of_each_window():
    record = pl.DataFrame({"date": np.datetime64("2020-01-01") + np.arange(600), "x": RECORD["x"][:600]})
    windows = batch(record, EULER | {"each": {"window": 300, "score": True}})
    frame = windows.to_frame()
    alone = [estimates(fit(part, EULER))["x:x"] for part in record.iter_slices(300)]
    assert frame["x:x.estimate"].to_list() == pytest.approx(alone)
    assert frame["start_date"].to_list() == record["date"][::300].to_list()
    assert f"Log-likelihood {frame['held_out.log_likelihood'].sum():,.2f}" in windows.summary()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda chain: fit(RECORD, {"model": {"polynomal": 2}}), "`model.polynomal`: unknown field"),
        (lambda chain: fit(RECORD, {"data": {"columns": ("x", 1)}}), "`data.columns.1`: should be a valid string"),
        (lambda chain: fit(RECORD, "x"), "The request: should be a valid dictionary"),
        (lambda chain: forecast(chain, {"paths": 0}), "`paths`: should be greater"),
        (lambda chain: forecast(chain, 10), "The request: should be a valid dictionary"),
        (lambda chain: forecast(dict(chain)), "The first argument must be what"),
        (lambda chain: score(chain, LATER, {"level": 2}), "`level`: should be less"),
        (lambda chain: score(chain), "A fit does not keep its table"),
        (lambda chain: score(chain, None, {"data": {"dataset": "a"}}), "`data.dataset` names a dataset"),
        (lambda chain: score(chain, LATER, {"data": {"table": {"x": [1]}}}), "There are two sources"),
        (lambda chain: batch(RECORD, {}), "`each`: Field required"),
        (lambda chain: simulate({}), "The request: give either a `model` or a `preset`"),
        (lambda chain: SparseDrift(alpha=2).fit(RECORD), "`estimator.alpha`: should be less"),
        (lambda chain: SparseDrift(dt=1, spec={"data": 1}).fit(RECORD), "`data` in `spec` must be a dict"),
    ],
)
def test_bad_input_raises_a_plain_message(chain, misuse, message):
    with pytest.raises(ValueError) as raised:
        misuse(chain)
    assert str(raised.value).startswith(message)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text.strip())


def test_every_view_has_the_figures_and_keeps_names_as_text():
    name, label = "<i_x>", "half_life <script>"
    result = fit(pl.DataFrame({name: RECORD["x"]}), {"derived": {label: "log(2)"}})
    pages = [Page(html) for html in (result._repr_html_(), fit_report(result.fit))]
    for text in (result.summary(), *(" ".join(page.texts) for page in pages)):
        assert label in text and f"mean({name}) is the long-run mean" in text
        assert "Fixed point: stable" in text and f"BIC {result['bic']:,.2f}" in text
    row = pages[0].texts.index("relaxation time")
    assert float(pages[0].texts[row + 1]) == pytest.approx(-1 / result["coefficients"][-1]["estimate"], abs=0.1)
    for page in (*pages, Page(forecast(result, {"paths": 5})._repr_html_())):
        assert not page.tags & {"script", "i_x"}


def test_open_limits_and_undefined_estimates_are_spelt_out():
    assert estimate_and_interval(Figure(estimate=None, ci=[2, None])) == ("undefined", "[2, no limit]")
