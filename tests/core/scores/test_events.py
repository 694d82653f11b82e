from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.integrate import quad

from driftfit.core.errors import InputError
from driftfit.core.fitting import run_fit
from driftfit.core.process import Cascade
from driftfit.core.process.fitted import restored, stored
from driftfit.core.scores import Origin, run_score
from driftfit.core.spec.fit import FitRequest
from driftfit.core.spec.score import ScoreRequest
from driftfit.core.tables import as_table

PLAIN = {"season": False, "trend": False, "time_scales": False}
PAIR = np.array([[0.4, 0.0], [0.5, 0.2]])
MARKED = {"kind": "hawkes", "mark": "type", "structure": PLAIN}


def fitted(table, model, events=None, **request):
    table, events = as_table(table), events and as_table(events)
    request = FitRequest.model_validate({"model": model, **request})
    return Origin(request, run_fit(table, request, events=events), table, events)


def scored(origin, table=None, events=None, **data):
    tables = (None if each is None else as_table(each) for each in (table, events))
    result, rows = run_score(origin, ScoreRequest(fit="any", data=data), *tables)
    return result, rows and rows.frame.collect()


def likelihood(*args, **data):
    return scored(*args, **data)[0].log_likelihood


def values(origin):
    return {each.name: each.estimate for each in origin.fit.result.coefficients}


def nuisance(origin):
    result = origin.fit.result
    return round(result.aic / 2 + result.log_likelihood) - len(result.coefficients)


def is_exponential(gaps):
    return stats.kstest(gaps.drop_nulls(), "expon").pvalue > 0.001


def assert_parts_add_up(origin, cuts):
    whole = scored(origin)[0]
    ends = [cut - 1e-9 for cut in cuts]
    parts = [scored(origin, start=start, end=end)[0] for start, end in zip([None, *cuts], [*ends, None], strict=True)]
    assert sum(each.log_likelihood for each in parts) == pytest.approx(whole.log_likelihood, abs=1e-6)
    assert sum(each.observations for each in parts) == whole.observations
    return parts


def cascades(seed, horizon, excitation=PAIR, power=0.0):
    """Each event, in turn, gets a Poisson number of children after exponential delays."""
    rng, kinds = np.random.default_rng(seed), range(len(excitation))
    events = [(time, kind) for kind in kinds for time in rng.uniform(0, horizon, rng.poisson(0.4 * horizon))]
    sizes = []
    for time, source in events:
        sizes.append(rng.standard_normal())
        for kind in kinds:
            children = rng.poisson(excitation[kind][source] * np.exp(power * sizes[-1] - power**2 / 2))
            events += [(moment, kind) for moment in time + rng.exponential(0.5, children) if moment < horizon]
    times, kinds = np.transpose(events)
    return pl.DataFrame({"t": times, "type": np.array(list("ab"))[kinds.astype(int)], "size": sizes}).sort("t")


@pytest.fixture(scope="module")
def pair():
    return fitted(cascades(0, 3000), MARKED)


def test_a_hawkes_score_is_the_sum_over_pairs_with_every_structure():
    origin = fitted(cascades(1, 300, power=0.7), MARKED | {"size": "size"})
    season, trend = ((0.5, 1.8, 1.0, 0.7), (1.0, 0.2, 1.3, 1.5)), ((0.6, 1.5, 0.9), (1.2, 0.8, 1.0))
    found = restored(origin.fit.details.process)
    cascade = Cascade((1.0, 0.1), (0.7, 0.3), found.process.cascade.sizes, 7.0, season, (5.0, 25.0), trend)
    found = replace(found, process=replace(found.process, cascade=cascade))
    details = origin.fit.details.model_copy(update={"process": stored(found)})
    rich = replace(origin, fit=origin.fit.model_copy(update={"details": details}))
    trials = pl.concat(cascades(seed, 30, power=0.7).with_columns(trial=seed) for seed in (2, 3))
    result, rows = scored(rich, trials, group="trial")

    theta, decay = values(origin), origin.fit.result.derived["decay"].estimate
    power = origin.fit.result.structure["sizes"].estimates["power"].estimate
    usual = np.exp(power * origin.table.frame.collect()["size"].to_numpy()).mean()
    total = 0
    for trial in trials.partition_by("trial"):
        time, factors = trial["t"].to_numpy(), np.exp(power * trial["size"].to_numpy()) / usual
        for place, kind in enumerate("ab"):

            def baseline(t, place=place, kind=kind):
                cycle = np.interp(t, np.arange(4) * 1.75, season[place], period=7)
                return theta[f"{kind}:1"] * cycle * np.interp(t, [5, 15, 25], trend[place])

            offspring = factors * [theta.get(f"{kind}:{source}", 0) for source in trial["type"]]
            own = time[1:][trial["type"].to_numpy()[1:] == kind]
            lags, rates = np.where(own[:, None] > time, own[:, None] - time, np.inf), baseline(own)
            total -= quad(baseline, time[0], time[-1], points=[*np.arange(0, 30, 1.75), 5, 15, 25], limit=200)[0]
            for share, rate in ((0.7, decay), (0.3, decay / 10)):
                rates = rates + share * rate * np.exp(-rate * lags) @ offspring
                total += share * np.expm1(-rate * (time[-1] - time)) @ offspring
            total += np.log(rates).sum()
            own_rows = rows.filter(trial=trial["trial"][0], type=kind)
            assert own_rows["intensity(event)"].to_numpy() == pytest.approx(rates)
    assert result.log_likelihood == pytest.approx(total, abs=1e-7)
    assert result.observations == len(rows) == len(trials) - 2
    assert nuisance(origin) == 2


def test_both_families_give_the_closed_form_for_a_constant_rate():
    time = np.sort(np.random.default_rng(0).uniform(0, 200, 600))
    hawkes = fitted({"t": time}, {"kind": "hawkes"}, estimator={"exclude": ["event:event"]})
    span = {"t": np.linspace(time[0], time[-1] + 1e-9, 20)}
    cox = fitted(span, {"kind": "cox", "intensity": "k"}, {"t": time[1:]})
    for origin, rate in ((hawkes, values(hawkes)["event:1"]), (cox, values(cox)["k"])):
        assert likelihood(origin) == pytest.approx(599 * np.log(rate) - rate * np.ptp(time))
    assert likelihood(hawkes) == pytest.approx(likelihood(cox), abs=0.01)


def test_the_parts_of_a_hawkes_record_add_up_even_to_one_event(pair):
    time = pair.table.frame.collect()["t"]
    assert assert_parts_add_up(pair, [time[1], time[400], time[401]])[2].observations == 1


def test_the_right_kernel_wins_on_new_events_and_rescales_them_to_unit_gaps(pair):
    new = cascades(5, 600).sample(fraction=1, shuffle=True, seed=0)
    new = new.with_columns(pl.when(pl.int_range(pl.len()) != 7).then("type"))
    wrong = fitted(pair.table, MARKED | {"decay": 30})
    (result, rows), (worse, wrong_rows) = scored(pair, new), scored(wrong, new)
    assert result.log_likelihood > worse.log_likelihood + 20 and result.observations == worse.observations
    assert is_exponential(rows["rescaled_gap(event)"]) and not is_exponential(wrong_rows["rescaled_gap(event)"])
    assert rows["t"].is_sorted() and rows.select("t", "type").equals(new[rows["row"].cast(int) - 1].select("t", "type"))
    own = rows.filter(type="b")
    assert own["rescaled_gap(event)"].cum_sum().to_numpy() == pytest.approx(own["rescaled_time(event)"].to_numpy())


def test_a_fit_with_pauses_pays_for_them_and_scores_the_same_events():
    days = cascades(0, 600).with_columns(pl.col("t") + pl.col("t") // 100 * 200)
    paused, plain = fitted(days, MARKED), fitted(days, MARKED, estimator={"scheme": "euler"})
    (result, rows), other = scored(paused), scored(plain)[0]
    assert result.observations == other.observations and result.log_likelihood > other.log_likelihood
    assert rows["rescaled_gap(event)"].null_count() == 5 and is_exponential(rows["rescaled_gap(event)"])
    assert_parts_add_up(paused, [200, 950])
    assert nuisance(paused) == nuisance(plain) + 2

    # Whatever follows an event, pause or not, the chances add up to one.
    def density(log_gap):
        tables = ({"t": [0, np.exp(log_gap)], "type": ["a", kind]} for kind in "ab")
        return sum(np.exp(likelihood(paused, each) + log_gap) for each in tables)

    assert sum(map(density, np.arange(-10, 8.5, 0.5))) * 0.5 == pytest.approx(1, abs=2e-4)


@pytest.mark.parametrize("scheme", ["auto", "euler"])
def test_rounded_times_are_scored_as_counts_in_each_tick(scheme):
    ticks = np.floor(cascades(0, 800, [[0.5]])["t"].to_numpy() / 0.25).astype(int)
    origin = fitted({"t": ticks * 0.25}, {"kind": "hawkes", "structure": PLAIN}, estimator={"scheme": scheme})
    (baseline, size), x = values(origin).values(), origin.fit.result.derived["decay"].estimate * 0.25
    counts = np.bincount(ticks - ticks[0])
    own = (1 + np.expm1(-x) / x) * (scheme == "auto")
    kernel = np.exp(-x * np.arange(1, 200)) * (x if scheme == "euler" else (1 - own) * np.expm1(x))
    means = (baseline * 0.25 + size * np.convolve(counts, kernel)[: len(counts) - 1]) / (1 - size * own)
    assert likelihood(origin) == pytest.approx(counts[1:] @ np.log(means / 0.25) - means.sum())
    first = np.unique(ticks)[100] * 0.25
    assert_parts_add_up(origin, [first, first + 0.1])
    assert scheme == "euler" or is_exponential(scored(origin)[1]["rescaled_gap(event)"])


def test_a_season_keeps_its_phase_in_a_table_that_starts_on_another_date():
    rng = np.random.default_rng(0)
    hours = np.sort(rng.uniform(0, 24 * 30, 3000))
    hours = hours[rng.random(3000) < np.sin(2 * np.pi * hours / 24)]
    table = pl.DataFrame({"when": [datetime(2024, 1, 1) + timedelta(hours=each) for each in hours]})
    origin = fitted(table, {"kind": "hawkes", "structure": PLAIN | {"season": True}})
    later, rows = scored(origin, table[500:])
    assert later.log_likelihood == pytest.approx(likelihood(origin, start=table["when"][501].isoformat()), abs=0.01)
    assert rows["when"].to_list() == table["when"][501:].to_list()
    # The period counts, all the knots but one, and two figures for the nights, which pass for pauses.
    knots = len(restored(origin.fit.details.process).process.cascade.season[0])
    assert nuisance(origin) == knots + 2
    # No event was seen at night, but one is not ruled out.
    assert likelihood(origin, {"when": [datetime(2024, 3, 1, 6), datetime(2024, 3, 1, 18)]}) is not None


def test_odd_events_are_refused_or_noted(pair):
    with pytest.raises(InputError, match="no event of type 'c'"):
        scored(pair, {"t": [1.0, 2.0], "type": ["a", "c"]})
    theta, decay = values(pair), pair.fit.result.derived["decay"].estimate
    offspring = theta.get("a:b", 0) + theta["b:b"]
    expected = np.log(theta["b:1"] + theta["b:b"] * decay * np.exp(-decay)) - theta["a:1"] - theta["b:1"]
    assert likelihood(pair, {"t": [1.0, 2.0], "type": ["b", "b"]}) == pytest.approx(
        expected + offspring * np.expm1(-decay)
    )
    alone, rows = scored(pair, {"t": [1.0], "type": ["b"]})
    assert (alone.log_likelihood, alone.observations, rows) == (0, 0, None) and "only starts" in alone.notes[0]
    ended = pl.concat([cascades(0, 100), pl.DataFrame({"t": [101.0], "type": ["end"], "size": [0.0]})])
    impossible = scored(fitted(ended, MARKED))[0]
    assert impossible.log_likelihood is None and "types: end" in impossible.notes[0]


def lamp(seed, rows=1500, moves=False):
    """Covariates, counts and event times, for λ = exp(1 + 0.8 light + 0.5 sin t)."""
    rng, fine = np.random.default_rng(seed), np.arange(rows * 20) * 0.01
    light = rng.standard_normal(rows)
    path = np.interp(fine, fine[::20], light) if moves else np.repeat(light, 20)
    counts = rng.poisson(0.01 * np.exp(1 + 0.8 * path + 0.5 * np.sin(fine)))
    table = pl.DataFrame({"t": fine[::20], "light": light, "n": counts.reshape(rows, 20).sum(axis=1)})
    return table, {"t": np.repeat(fine, counts) + rng.uniform(0, 0.01, counts.sum())}


WRITTEN = {"kind": "cox", "intensity": "k * exp(a*light + b*sin(t))"}


def test_counts_have_their_poisson_probability_and_normal_residuals():
    table, new = lamp(0)[0], lamp(1)[0]
    right, wrong = fitted(table, WRITTEN | {"counts": "n"}), fitted(table, {"kind": "cox", "counts": "n"})
    time, light, counts = new[:-1].to_numpy().T
    (k, a, b), (constant, slope) = values(right).values(), values(wrong).values()
    for origin, rates in (
        (wrong, np.exp(constant + slope * light)),
        (right, k * np.exp(a * light + b * np.sin(time + 0.1))),
    ):
        result, rows = scored(origin, new)
        assert result.log_likelihood == pytest.approx(stats.poisson.logpmf(counts, 0.2 * rates).sum())
        assert rows["expected(n)"].to_numpy() == pytest.approx(0.2 * rates) and result.observations == 1499
    assert rows.select("t", n="observed(n)").equals(new[:-1].select("t", "n"))
    assert stats.kstest(rows["residual(n)"], "norm").pvalue > 0.001
    assert likelihood(right, new) > likelihood(wrong, new) + 20

    rows = scored(wrong, {"t": [0.0, 0.2, 0.4], "light": [0.0, 0, 0], "n": [0, 1000, 0]})[1]
    assert 100 < rows["residual(n)"][1] < 120


def test_event_times_have_their_density_and_unit_gaps():
    (table, events), (new, later) = lamp(0), lamp(1)
    origin = fitted(table.drop("n"), WRITTEN, events)
    result, rows = scored(origin, new, later)
    k, a, b = values(origin).values()

    def rate(t):
        return k * np.exp(a * new["light"].to_numpy()[(t / 0.2).astype(int)] + b * np.sin(t))

    time = later["t"][later["t"] < 299.8]
    expected = np.log(rate(time)).sum() - rate(np.arange(0.0005, 299.8, 0.001)).sum() * 0.001
    # The time is resolved to 0.006, which moves each of a thousand logarithms by about 0.0006.
    assert result.log_likelihood == pytest.approx(expected, abs=0.08) and result.observations == len(time)
    assert is_exponential(rows["rescaled_gap(event)"]) and rows["t"].to_list() == sorted(time)
    assert rows["t"].to_list() == later["t"][rows["row"].cast(int) - 1].tolist()
    assert_parts_add_up(origin, [100.1, 100.3])
    with pytest.raises(InputError, match="fitted to event times"):
        scored(origin, new)


def test_interpolated_covariates_score_as_they_were_fitted_in_any_window():
    table, model = lamp(0, moves=True)[0], {"kind": "cox", "counts": "n"}
    moving, held = fitted(table, model), fitted(table, model, estimator={"scheme": "euler"})
    assert moving.fit.result.settings["chosen"]["interpolated"] == ["light"]
    # The constant of a Poisson regression makes the totals equal.
    assert scored(moving)[1]["expected(n)"].sum() == pytest.approx(table["n"][:-1].sum(), 1e-4)
    new = lamp(1, moves=True)[0]
    assert likelihood(moving, new) > likelihood(held, new) + 10
    assert assert_parts_add_up(moving, [100.1, 100.3])[1].data.rows == 1


def test_a_formula_that_is_zero_or_undefined_on_new_rows_says_so():
    table = lamp(0, 300)[0].with_columns(pl.col("light").exp())
    origin = fitted(table, {"kind": "cox", "counts": "n", "intensity": "k * sqrt(light)"})
    new = {"t": [0.0, 1, 2, 3], "n": [1, 1, 0, 0]}
    assert likelihood(origin, new | {"light": [1.0, 0, 1, 1]}) is None
    assert likelihood(origin, new | {"light": [1.0, 1, 0, 1]}) == pytest.approx(
        2 * stats.poisson.logpmf(1, values(origin)["k"])
    )
    with pytest.raises(InputError, match="undefined at row 2"):
        scored(origin, new | {"light": [1.0, -1, 1, 1]})


def test_a_term_that_was_left_out_need_not_be_defined_at_zero():
    table = lamp(0, 400)[0].with_columns(z=np.random.default_rng(0).random(400) + 0.1)
    extra, plain = (
        fitted(table, {"kind": "cox", "counts": "n", "intensity": each}) for each in ("k + b*log(c*z)", "k")
    )
    assert extra.fit.result.equations == plain.fit.result.equations
    assert likelihood(extra) == pytest.approx(likelihood(plain))
