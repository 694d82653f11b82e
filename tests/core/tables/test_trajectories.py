from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftfit.core.errors import InputError
from driftfit.core.spec.data import Selection
from driftfit.core.tables import as_table, event_times, observations_of, open_table, store, table, write_table
from tests.core.tables.support import everything, noise, paths

N = 200
RISING = np.abs(noise(N, 1)).cumsum()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", RISING),
        ("n", np.ceil(RISING)),
        ("T", 20 + RISING),
        ("T", 90 * np.exp(-np.arange(N) / 1e4)),
        ("t", 20 + noise(N, 2).cumsum()),
        ("t", (1 + noise(N, 2)).cumsum()),
        ("t_cells", np.ceil(RISING)),
        ("cases per day", RISING),
        ("reaction_time", np.abs(noise(N, 3))),
        ("particle number", np.ceil(np.abs(noise(N, 4)) * 3)),
        ("index", 100 + noise(N, 5).cumsum()),
        ("count", 20_190_000 + np.ceil(RISING * 9)),
    ],
)
def test_a_state_is_not_mistaken_for_time_index_or_group(name, values):
    found = paths({name: values, "y": noise(N)})
    assert (found.states, found.tracks, found.summary.time) == ([name, "y"], 1, None)


@pytest.mark.parametrize(
    ("name", "values"),
    [("t", RISING), ("Time (s)", RISING), ("elapsed_ms", RISING), ("T", np.arange(N) / 4), ("Zeit", np.arange(N) / 4)],
)
def test_an_evident_time_column_is_used_and_is_never_a_state(name, values):
    data = {name: values, "y": noise(N)}
    assert everything(paths(data)).time == pytest.approx(values)
    assert (paths(data, dt=2).states, paths(data, dt=2).step) == (["y"], 2)
    assert paths(data, detect=False).states == [name, "y"]


def test_what_is_left_out_is_listed_with_reasons_but_can_be_named():
    data = {"n": np.arange(N), "k": np.ones(N), "s": ["a"] * N, "e": [None] * N, "x": noise(N)}
    reasons = {item.column: item.reason for item in paths(data).summary.left_out}
    assert reasons == {"n": "a row index", "k": "constant", "s": "text", "e": "empty"}
    assert paths(data, columns=["k", "n"]).states == ["k", "n"]


@pytest.mark.parametrize("name", ["t", "k"])
def test_time_starting_again_splits_replicates(name):
    found = paths({name: np.tile(np.arange(10), 3), "dose": np.repeat([0.5, 1, 2], 10), "x": noise(30)})
    assert (found.states, found.duration) == (["x"], 27)
    assert everything(found).track.tolist() == [0] * 10 + [1] * 10 + [2] * 10


def test_trials_numbered_within_subjects_are_not_joined():
    data = {"subject": np.repeat([1, 2], 30), "trial": np.tile(np.repeat([1, 2, 3], 10), 2), "x": noise(60)}
    assert (paths(data).tracks, paths(data).states) == (6, ["x"])


def test_dt_alone_does_not_run_interleaved_records_together():
    data = {"t": np.repeat(np.arange(20), 2), "x": noise(40)}
    with pytest.raises(InputError, match="occurs twice"):
        paths(data, dt=1)
    assert paths(data, dt=0.5, time="t").rows == 40


def test_replicates_with_times_of_their_own():
    time = np.sort(np.random.default_rng(0).random((3, 30))).ravel()
    assert paths({"t": time, "x": noise(90)}).tracks == 3
    assert paths({"t": time, "x": noise(90)}, restarts=False).tracks == 1


@pytest.mark.parametrize(
    "order",
    [
        np.random.default_rng(0).permutation(40),
        np.r_[20:40, 0:20],
        np.r_[0:5, 6:40, 5],
        np.r_[0:40:2, 1:40:2],
        np.r_[0:25, 24:40],
    ],
)
def test_rows_out_of_order_are_sorted_not_split(order):
    found = paths({"t": order * 0.5, "x": noise(40)[order]})
    assert found.tracks == 1
    assert everything(found).values[0].tolist() == noise(40).tolist()


def test_a_step_back_that_could_be_either_is_asked_about():
    time = np.r_[0:30, 25:60]
    with pytest.raises(InputError, match=r"steps back at row 31.*`restarts`"):
        paths({"t": time, "x": noise(65)})
    assert paths({"t": time, "x": noise(65)}, restarts=True).tracks == 2


def test_a_long_table_reads_like_the_wide_one():
    values = noise((2, 10))
    long = {"t": np.tile(np.arange(10), 2), "variable": ["a"] * 10 + ["b"] * 10, "value": values.ravel()}
    found = paths({name: np.delete(column, 13) for name, column in long.items()})
    assert found.states == ["a", "b"]
    assert everything(found).values.tolist() == np.delete(values, 3, axis=1).tolist()
    coded = {"t": np.repeat(np.arange(10), 2), "which": [1, 2] * 10, "y": values.T.ravel()}
    with pytest.raises(InputError, match="`names_from`"):
        paths(coded)
    assert everything(paths(coded, names_from="which", columns=["2"])).values[0].tolist() == values[1].tolist()
    assert paths(coded, group="which").tracks == 2


def test_log_applies_to_the_state_only():
    data = {"x": [1.0, 2, 5, 3], "u": [-1.0, 0, 3, 1]}
    rows = everything(paths(data, inputs=["u"], transform="log"))
    assert rows.values.tolist() == [np.log(data["x"]).tolist(), data["u"]]


@pytest.mark.parametrize(
    ("data", "selection", "message"),
    [
        ({"x": [1, 2, 0, 3.5]}, {"transform": "log"}, "'x' holds 0 in row 3"),
        ({"x": [1, np.inf, 0, 3]}, {}, "'x' is infinite in row 2"),
        ({"price": noise(9)}, {"columns": ["Prices"]}, "Did you mean 'price'"),
        ({"x": noise(9)}, {"time": "clock"}, r"no column 'clock' \(named in `time`\)"),
        ({"x": noise(9), "y": [1, 2] + [None] * 7}, {}, r"missing in 'y' \(7\)"),
        ({"x": noise(9), "s": ["a"] * 9}, {"columns": ["s"]}, "holds text"),
        ({"x": noise(9), "u": noise(9)}, {"columns": ["x"], "inputs": ["x"]}, "named twice"),
        ({"k": np.ones(9)}, {}, "'k': constant"),
        ({"x": noise(9)}, {"calendar": "months"}, "column of dates"),
        ({"x": noise(9), "y": noise(8)}, {}, "same length"),
        ({"x": noise(4), "g": [2**60 + i // 2 for i in range(4)]}, {"group": "g"}, "`text`"),
    ],
)
def test_errors_name_the_cause(data, selection, message):
    with pytest.raises(InputError, match=message):
        paths(data, **selection)


def test_arrays_are_not_copied_and_reads_are():
    values = noise(100)
    found = paths({"x": values})
    assert np.shares_memory(found.timeline.ordered.table.cells.views(["x"], 0, 100)[0], values)
    assert not np.shares_memory(everything(found).values, values)


def test_a_preview_breaks_between_trajectories():
    (series,) = paths({"track": [1, 1, 1, 2, 2, 2], "x": [1.0, 3, 2, 6, 4, 5]}).preview(100)
    assert (series.time, series.values) == ([0, 1, 2, 2, 0, 1, 2], [1, 3, 2, None, 6, 4, 5])


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.sampled_from(["none", "time", "all"]), st.booleans(), st.booleans())
def test_reads_agree_with_sorting_by_hand(tmp_path_factory, seed, shuffle, stored, even):
    rng = np.random.default_rng(seed)
    track = np.sort(rng.integers(0, 4, 60))
    time = np.concatenate([np.arange(n) if even else np.sort(rng.random(n)) for n in np.bincount(track)]) / 4
    values = np.where(rng.random((2, 60)) < rng.choice([0, 0.2]), np.nan, rng.normal(size=(2, 60)))
    order = {"none": np.arange(60), "time": np.argsort(time), "all": rng.permutation(60)}[shuffle]
    data = as_table({"g": track[order], "t": time[order], "x": values[0, order], "y": values[1, order]})
    with pytest.MonkeyPatch.context() as patch:
        for module in (table, store):
            patch.setattr(module, "block_rows", lambda _: 16)
        patch.setattr("driftfit.core.tables.files.BLOCK_CELLS", 0)
        if stored:
            location = tmp_path_factory.mktemp("store") / "table"
            data = open_table(location, write_table(data, location))
        found = observations_of(data, Selection(time="t", group="g", restarts=False)).complete()
        with ThreadPoolExecutor(2) as pool:
            parts = list(pool.map(lambda start: found.read(start, start + 7), range(0, found.rows, 7)))
    complete = ~np.isnan(values).any(axis=0)
    assert np.hstack([part.values for part in parts]).tolist() == values[:, complete].tolist()
    assert np.hstack([part.time for part in parts]) == pytest.approx(time[complete])
    assert (
        np.hstack([part.track for part in parts]).tolist()
        == np.unique(track[complete], return_inverse=True)[1].tolist()
    )
    assert order[np.hstack([part.source_row for part in parts]) - 1].tolist() == np.flatnonzero(complete).tolist()
    steps = np.diff(time[complete])[np.diff(track[complete]) == 0]
    assert found.duration == pytest.approx(steps.sum())
    assert found.regular == np.allclose(steps, steps[0])


def test_events_are_sorted_and_keep_their_ties():
    data = as_table({"t": [0.5, 2, 3, 0.25, 2, None], "unit": [10, 10, 10, 2, 2, 2]})
    events = event_times(data, Selection(), "unit")
    assert (events.time.tolist(), events.kind.tolist()) == ([0.25, 0.5, 2, 2, 3], [0, 1, 1, 0, 1])
    assert (events.kinds, events.summary.incomplete_rows) == (["2", "10"], 1)


def test_the_only_numeric_column_holds_the_events():
    assert event_times(as_table({"spikes": RISING}), Selection(end=5)).time.tolist() == RISING[RISING <= 5].tolist()
    with pytest.raises(InputError, match="Name it in `time`"):
        event_times(as_table({"a": RISING, "b": noise(N)}), Selection())


def test_observations_keep_every_measured_cell():
    data = as_table({"t": [0, 1, 2, None, 4, 5], "x": [3, None, 1, 9, 5, 2], "y": [2, 7, 4, 9, None, 8]})
    found = observations_of(data, Selection(time="t"))
    rows = everything(found)
    assert rows.time.tolist() == [0, 1, 2, 4, 5]
    np.testing.assert_array_equal(rows.values, [[3, np.nan, 1, 5, 2], [2, 7, 4, np.nan, 8]])
    assert everything(found.complete()).time.tolist() == [0, 2, 5]


def test_columns_on_their_own_clocks_are_observations_with_no_complete_row():
    data = as_table({"t": np.arange(8.0), "x": [3, None, 1, None] * 2, "y": [None, 7, None, 4] * 2})
    found = observations_of(data, Selection(time="t"))
    assert np.isfinite(everything(found).values).sum() == 8
    with pytest.raises(ValueError, match="0 of 8 can be used"):
        found.complete()
