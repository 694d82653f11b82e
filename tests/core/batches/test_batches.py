"""Each row of a batch is compared with a single fit of the same rows."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

from driftfit.core.batches import batch_part, run_batch
from driftfit.core.errors import InputError, LimitError
from driftfit.core.fitting import run_fit
from driftfit.core.runtime import Runtime
from driftfit.core.spec.batch import BatchRequest
from driftfit.core.spec.fit import FitRequest
from driftfit.core.tables import Table, as_table
from driftfit.core.tables.table import MemoryCells

ROWS = 600
WEEKDAYS = np.delete(np.busday_offset("2020-01-01", np.arange(ROWS + 3)), [40, 310, 311]).astype("datetime64[us]")
SEASONAL = {"model": {"terms": ["sin(t/7)"]}, "estimator": {"keep": ["x:sin(t/7)", "x:x"]}}
"""Its coefficients change with the origin and the unit of time."""


def series(seed, rows=ROWS):
    return 3 + lfilter([1], [1, -0.8], np.random.default_rng(seed).standard_normal(rows))


def batch(table, request, events=None, **runtime):
    return run_batch(as_table(table), BatchRequest(**request), Runtime(**runtime), events and as_table(events))


def single(table, request, events=None, **data):
    request = {name: value for name, value in request.items() if name != "each"}
    request["data"] = request.get("data", {}) | data
    return run_fit(as_table(table), FitRequest(**request), events=events and as_table(events), details=False).result


def assert_same(row, fit):
    assert (row["error"], row["rows"], row["verdict"]) == (None, fit.data.rows, fit.verdict.status)
    assert {name.removesuffix(".in_support") for name, cell in row.items() if cell is True} == {*fit.support}
    assert fit.coefficients
    for each in fit.coefficients:
        found = [row[f"{each.name}.{field}"] for field in ("estimate", "lower", "upper", "probability")]
        assert found == pytest.approx([each.estimate, *(each.ci or (None, None)), each.probability], rel=1e-6)
    for name, sigma in fit.noise.sigma.items() if fit.noise else ():
        assert row[f"noise.{name}.estimate"] == pytest.approx(sigma.estimate)
    assert [row["log_likelihood"], row["aic"], row["bic"]] == pytest.approx([fit.log_likelihood, fit.aic, fit.bic])


def test_each_column_is_fitted_alone_and_a_bad_one_fails_alone():
    stray = [*map(str, series(2)[:-1]), "oops"]
    table = {
        "day": WEEKDAYS,
        "a": series(0),
        "flat": np.ones(ROWS),
        "b": series(1),
        "stray": stray,
        "note": ["n"] * ROWS,
    }
    table["hole"] = np.where(np.arange(ROWS) == 17, -999, series(3))
    # Its parameters are named like two of the series.
    model = {"kind": "sde", "drift": {"r": "a - b*r"}, "diffusion": {"r": "s"}}
    request = {"data": {"calendar": "business_days"}, "model": model, "each": "column"}
    result = batch(table, request)
    rows = {row["column"]: row for row in result.table}
    assert ([*rows], result.succeeded, result.failed) == (["a", "flat", "b", "stray", "hole"], 2, 3)
    for name in "ab":
        assert_same(rows[name], single({"day": WEEKDAYS, "r": table[name]}, request))
    assert "'oops'" in rows["stray"]["error"]
    assert "Column 'hole' holds -999" in rows["hole"]["error"]
    assert (rows["flat"]["status"], rows["flat"]["a.in_support"]) == ("failed", None)
    assert [each.column for each in result.left_out] == ["note"]


def test_the_columns_of_a_long_table_are_its_variables():
    long = {"t": np.tile(np.arange(ROWS), 2), "name": np.repeat(["u", "v"], ROWS), "value": np.r_[series(0), series(1)]}
    rows = batch(long, {"each": "column"}).table
    assert [row["column"] for row in rows] == ["u", "v"]
    assert_same(rows[1], single({"t": np.arange(ROWS), "x": series(1)}, {}))


@pytest.mark.parametrize("data", [{}, {"calendar": "business_days"}, {"start": "2021-06-01"}], ids=str)
def test_groups_keep_the_time_axis_of_the_whole_table(data):
    """The second starts late, so it has the rows of a window of a table that has every date."""
    whole = pl.DataFrame({"day": WEEKDAYS, "x": series(1)})
    parts = whole.with_columns(x=series(0), firm=pl.lit("old")), whole[250:].with_columns(firm=pl.lit("new"))
    request = SEASONAL | {"data": data | {"group": "firm"}, "each": "group"}
    old, new = batch(pl.concat(parts).sort("day", descending=True), request).table
    assert (old["group"], new["group"]) == ("old", "new")
    assert_same(new, single(whole, request, group=None, start=data.get("start", str(WEEKDAYS[250]))))


def test_a_group_lacks_the_business_days_that_only_others_have():
    frame = pl.DataFrame({"day": WEEKDAYS, "x": series(0), "firm": 1})
    kept = np.arange(ROWS) % 5 != 2
    table = pl.concat([frame, frame.filter(kept).with_columns(firm=2)])
    row = batch(table, {"data": {"group": "firm", "calendar": "business_days"}, "each": "group"}).table[1]
    assert_same(row, single({"t": np.flatnonzero(kept), "x": series(0)[kept]}, {}))


def test_a_bad_group_fails_alone_and_names_the_rows_of_the_whole_table():
    table = pl.DataFrame(
        {"t": np.repeat(np.arange(ROWS), 3), "run": np.tile([7, 8, 9], ROWS), "x": series(0, 3 * ROWS)}
    )
    table[1501, "t"], table[1700, "x"] = 499, np.inf
    good, repeated, infinite = batch(table, {"each": "group"}).table
    assert_same(good, single(table.filter(run=7), {}))
    assert "in rows 1,499 and 1,502" in repeated["error"]
    assert "infinite in row 1,701" in infinite["error"]


CLOCKS = {
    "numbers": ({"t": 5 + np.arange(ROWS) * 0.3}, {}),
    "dates": ({"day": WEEKDAYS}, {}),
    "newest first": ({"day": WEEKDAYS[::-1]}, {"time_unit": "week"}),
    "weeks with holidays": ({"day": [date(2010, 1, 1) + timedelta(7 * n - (n % 9 == 4)) for n in range(ROWS)]}, {}),
    "business days": ({"day": WEEKDAYS}, {"calendar": "business_days", "time_unit": "week"}),
    "months": ({"day": [datetime(1950 + n // 12, n % 12 + 1, 1) for n in range(ROWS)]}, {"calendar": "months"}),
    "dt and dates": ({"day": WEEKDAYS}, {"dt": 0.3}),
    "dt": ({}, {"dt": 0.3}),
    "restarts": ({"t": np.tile(np.arange(ROWS), 2)}, {}),
}


@pytest.mark.parametrize(("clock", "data"), CLOCKS.values(), ids=CLOCKS)
def test_a_window_is_the_fit_of_the_whole_table_from_its_start_to_its_end(clock, data):
    table = clock | {"x": series(0, max(map(len, clock.values()), default=ROWS))}
    request = SEASONAL | {"data": data, "each": {"window": 250, "step": 150}}
    result = batch(table, request)
    assert [row["window"] for row in result.table] == [1, 2, 3]
    row, end = result.table[-1], "date" if "day" in clock else "time"
    fit = single(table, request, start=row[f"start_{end}"], end=row[f"end_{end}"])
    assert_same(row, fit)
    assert (row["rows"], result.time_unit, result.time_origin) == (
        250 * fit.data.trajectories,
        fit.data.time_unit,
        fit.data.time_origin,
    )
    assert "last 50 rows" in result.notes[-1]


def test_a_back_test_gives_the_exact_likelihood_of_the_rows_that_follow():
    x, model = series(0), {"kind": "sde", "drift": {"x": "a - b*x"}, "diffusion": {"x": "s"}}
    each = {"window": 300, "step": 120, "expanding": True, "score": True}
    result = batch({"day": WEEKDAYS, "x": x}, {"data": {"calendar": "business_days"}, "model": model, "each": each})
    assert [(row["rows"], row["held_out.observations"]) for row in result.table] == [(300, 120), (420, 120), (540, 60)]
    for row in result.table:
        a, b, s = (row[f"{name}.estimate"] for name in "abs")
        path = x[row["rows"] - 1 : row["rows"] + 120]
        mean, variance = a / b + (path[:-1] - a / b) * np.exp(-b), s**2 * -np.expm1(-2 * b) / (2 * b)
        assert row["held_out.log_likelihood"] == pytest.approx(norm.logpdf(path[1:], mean, variance**0.5).sum(), 1e-4)
        assert row["held_out.start_date"] == str(WEEKDAYS[row["rows"]])[:10]
    total = sum(row["held_out.log_likelihood"] for row in result.table)
    assert result.held_out.model_dump() == {"log_likelihood": pytest.approx(total), "observations": 300, "windows": 3}


def test_a_back_test_of_counts_leaves_no_interval_out():
    light = np.random.default_rng(0).normal(size=301)
    table = {"light": light, "n": np.random.default_rng(1).poisson(np.exp(light))}
    result = batch(table, {"model": {"kind": "cox", "counts": "n"}, "each": {"window": 100, "score": True}})
    assert [row["held_out.observations"] for row in result.table[:2]] == [100, 100]


def test_events_are_split_with_their_groups_and_windows():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"t": np.tile(np.arange(200.0), 2), "run": np.repeat([1, 2], 200), "u": rng.normal(size=400)})
    rows = np.repeat(np.arange(400), rng.poisson(np.exp(table["u"])))
    events = table[rows].select(pl.col("t") + rng.random(len(rows)), "run").to_dict()
    request = {"model": {"kind": "cox", "events": "given"}}
    by_group = batch(table, request | {"each": "group"}, events).table
    assert_same(by_group[1], single(table.filter(run=2), request, events, group="run"))
    by_window = batch(table, request | {"each": {"window": 80}}, events).table
    assert_same(by_window[1], single(table, request, events, start=80, end=159))
    hawkes = {"model": {"kind": "hawkes"}, "each": "group"}
    assert_same(batch(events, hawkes).table[1], single(pl.DataFrame(events).filter(run=2), hawkes))


def test_parts_give_the_same_table_and_the_table_is_read_a_fixed_number_of_times():
    class Counted(MemoryCells):
        reads = 0

        def slice(self, *arguments):
            self.reads += 1
            return super().slice(*arguments)

        def views(self, *arguments):
            self.reads += 1
            return super().views(*arguments)

    def reads_and_result(groups, **runtime):
        frame = pl.DataFrame({"t": np.repeat(np.arange(60.0), groups), "run": np.tile(np.arange(groups) * 1.0, 60)})
        table = as_table(frame.with_columns(x=series(0, 60 * groups)))
        cells = Counted(table.frame.collect())
        result = batch(Table(table.description, cells), {"each": "group", "estimator": {"scheme": "euler"}}, **runtime)
        return cells.reads, result

    sizes, progress = [], []

    def scatter(parts):
        sizes.extend(sum(name.startswith("frame") for name in part) for part in parts)
        return (batch_part(part, Runtime()) for part in parts)

    spread = reads_and_result(16, scatter=scatter, workers=2, progress=lambda done, _: progress.append(done))
    assert spread == reads_and_result(16)
    assert spread[0] == reads_and_result(2)[0]
    assert (sum(sizes), sizes[0], sizes[-1], progress) == (16, 1, 1, [n / 16 for n in range(17)])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"each": "group"}, "Name it in `data.group`"),
        ({"each": {"window": 601}}, "the record has 600"),
        ({"each": {"window": 9}, "data": {"start": 1000}}, "No row lies between"),
        ({"each": "column", "data": {"inputs": ["x"]}}, "'x' cannot be"),
        ({"each": "column", "data": {"columns": ["x", "z"]}}, "no column 'z'"),
        ({"each": "column", "estimator": {"keep": ["y:y"]}}, "No item of the batch gave a fit.*y:y"),
    ],
)
def test_what_would_fail_every_item_fails_the_batch(fields, cause):
    with pytest.raises(InputError, match=cause):
        batch({"x": series(0), "y": series(1)}, fields)


def test_too_many_windows_are_refused_before_any_fit():
    with pytest.raises(LimitError, match="100,001 windows"):
        batch({"x": series(0, 100_010)}, {"each": {"window": 10, "step": 1}})
