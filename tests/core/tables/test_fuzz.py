"""Whatever the bytes, the outcome is an InputError or a table of their numbers. FUZZ_EXAMPLES lengthens the run.

Each test also requires some inputs to be accepted, since refusing all of them would keep that promise.
"""

import contextlib
import json
import os
import warnings
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftfit.core.errors import InputError
from driftfit.core.spec.data import Selection
from driftfit.core.tables import TableLimits, as_table, event_times, observations_of
from tests.core.tables.samples import SAMPLES
from tests.core.tables.support import T, X, Y, cells, everything, read

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "100"))
seeded = settings(max_examples=EXAMPLES, deadline=None, derandomize=True, database=None)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

WORDS = [
    "",
    "NA",
    "t",
    "year",
    "month",
    "hour",
    "-999",
    "2024",
    "00:05",
    "time",
    "track",
    "name",
    "value",
    "age",
    "#",
    '"',
    "*",
    "1,5",
    "1.234",
    "1e308",
    "-1e308",
    "inf",
]
WORDS += ["0", "1", "2", "3", "0.5", "2024-01-31", "01/02/2024", "20240131", "12:30", "23:59:59", "5 kg", "é", "\0"]
NAMES = st.sampled_from(["t", "track", "name", "value", "x", "*"])
JSON = st.recursive(
    st.sampled_from([None, 0, 1, 2.5, True, "a", "2024-01-31"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["t", "x", "columns", "data"]), inner),
    max_leaves=15,
)
SELECTIONS = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(["time", "group", "names_from"], NAMES),
        **dict.fromkeys(["reverse_time", "restarts"], st.booleans()),
        "dt": st.sampled_from([1e-100, 0.5, 1e100]),
        "start": st.sampled_from([1.0, "2024-01-02", "x"]),
        "calendar": st.sampled_from(["months", "business_days"]),
        "transform": st.just("log"),
        "repeated_times": st.sampled_from(["last", "mean"]),
    },
)
# A comma or a point may be a decimal mark or separate thousands, and a comma may also separate cells.
NUMBERS_IN_WORDS = {-999, 2024, 1.5, 15, 1.234, 1234, 1e308, -1e308, np.inf, 0, 1, 2, 3, 0.5, 5, 20240131}
VALUES = st.lists(st.integers(-400, 400).map(lambda n: n / 8), min_size=5, max_size=8, unique=True)


def numbers_in(table):
    columns = cells(table)
    return [cell for each in table.columns if each.type == "number" for cell in columns[each.name] if cell is not None]


def use(table, selection):
    """Checks whatever the table gives, and returns the names of the uses that accepted it."""
    accepted = []
    with contextlib.suppress(InputError):
        found = observations_of(table, Selection(**selection)).complete()
        rows = everything(found)
        assert np.isfinite(rows.values).all() and np.isfinite(rows.time).all()
        assert (np.diff(rows.time)[np.diff(rows.track) == 0] > 0).all()
        assert found.step > 0 and found.preview(10)
        columns = cells(table)
        # A mean, or a column of a widened table, is not a cell of one row.
        if selection.get("repeated_times") != "mean" and columns.keys() >= set(found.names):
            source = np.array([columns[name] for name in found.names], float)[:, rows.source_row - 1]
            np.testing.assert_allclose(rows.values, np.log(source) if "transform" in selection else source)
        accepted.append("trajectories")
    with contextlib.suppress(InputError):
        events = event_times(table, Selection(**selection))
        assert (np.diff(events.time)[np.diff(events.track) == 0] >= 0).all()
        accepted.append("events")
    return accepted


def assert_accepted(outcomes, **shares):
    """The shares are well below those seen, since the examples change with the version of Hypothesis."""
    counts = Counter(name for outcome in outcomes for name in outcome)
    for name, share in shares.items():
        assert counts[name] >= share * len(outcomes), f"{name}: {counts[name]} of {len(outcomes)} accepted"


def test_any_text():
    outcomes = []

    @seeded
    @given(st.lists(st.lists(st.sampled_from(WORDS), max_size=4), max_size=10), st.sampled_from(",;\t "))
    def check(rows, separator):
        try:
            table = read("\n".join(separator.join(row) for row in rows))
        except InputError:
            outcomes.append([])
            return
        assert set(numbers_in(table)) <= NUMBERS_IN_WORDS
        outcomes.append(["table", *["numbers"] * bool(numbers_in(table)), *use(table, {})])

    check()
    assert_accepted(outcomes, table=0.15, numbers=0.1)


@seeded
@given(st.data(), VALUES, st.sampled_from(",;\t"))
def test_numbers_survive_any_words_beside_them(data, values, separator):
    # A lone quote or a null byte spoils the whole file.
    words = st.sampled_from([word for word in WORDS if not {'"', "\0", separator} & set(word)])
    body = "".join(f"{t}{separator}{x}{separator}{data.draw(words)}\n" for t, x in enumerate(values))
    table = read(f"t{separator}x{separator}remark\n{body}", decimal=".", text=["remark"])
    assert (cells(table)["t"], cells(table)["x"]) == ([*range(len(values))], values)


def test_any_selection():
    outcomes = []
    numbers = st.sampled_from([None, 0, 1, 2, 3, 4, 5, 6, 0.5, -1, 1e308, -1e308, np.inf])
    dates = st.sampled_from([None, *(f"2024-0{month}-0{day}" for month in (1, 2) for day in (1, 2, 9))])
    kinds = [
        st.integers(0, 30),
        numbers,
        dates,
        st.sampled_from([None, "a", "b"]),
        st.sampled_from(["23:30", "0:30:00"]),
    ]

    @seeded
    @given(st.data(), SELECTIONS)
    def check(data, selection):
        size = data.draw(st.integers(1, 12))
        columns = st.one_of([st.lists(kind, min_size=size, max_size=size) for kind in kinds])
        # Few tables of arbitrary columns are a record, so half of them get a sound time and state.
        sound = {"t": np.arange(size) / 2, "x": 2 + np.sin(np.arange(size))} if data.draw(st.booleans()) else {}
        table = as_table(data.draw(st.dictionaries(NAMES, columns, min_size=2)) | sound)
        outcomes.append(use(table, {key: value for key, value in selection.items() if data.draw(st.booleans())}))

    check()
    assert_accepted(outcomes, trajectories=0.05, events=0.1)


@pytest.mark.parametrize(
    "columns", [{"t": [0, 0.5, 1e308]}, {"t": [-1e308, 0, 1e308]}, {"t": [0, 1, 2], "x": [0, 1e308, -1e308]}]
)
def test_huge_values_raise_no_warning(columns):
    with warnings.catch_warnings(record=True, action="always") as caught:
        use(as_table(columns), {})
    assert not caught


@seeded
@given(st.data(), st.lists(VALUES, min_size=1, max_size=3), st.booleans(), st.sampled_from([None, "log"]))
def test_rows_in_any_order_give_their_trajectories(data, tracks, reverse, transform):
    rows = [(track, t, 51 + x) for track, values in enumerate(tracks) for t, x in enumerate(values)]
    track, t, x = np.transpose(data.draw(st.permutations(rows)))
    table = as_table({"track": track, "t": -t if reverse else t, "x": x})
    roles = Selection(time="t", group="track", reverse_time=reverse, restarts=False, detect=False)
    found = everything(observations_of(table, roles.model_copy(update={"transform": transform})).complete())
    # The order of the trajectories among themselves is not promised.
    order = np.argsort(track[found.source_row - 1], kind="stable")
    _, times, values = np.transpose(rows)
    np.testing.assert_allclose(found.values[0, order], np.log(values) if transform else values)
    np.testing.assert_allclose(found.time[order] - found.time.min(), times)
    events = event_times(table, roles)
    assert sorted(np.bincount(events.track)) == sorted(map(len, tracks))
    np.testing.assert_allclose(np.sort(events.time - events.time.min()), np.sort(times))


def test_any_json():
    outcomes = []

    @seeded
    @given(JSON)
    def check(value):
        try:
            table = read(json.dumps(value))
        except InputError:
            outcomes.append([])
            return
        assert set(numbers_in(table)) <= {0, 1, 2.5}
        outcomes.append(["table", *["numbers"] * bool(numbers_in(table)), *use(table, {})])

    check()
    assert_accepted(outcomes, table=0.1, numbers=0.05)


@seeded
@given(VALUES, st.sampled_from(["columns", "records", "split"]), JSON)
def test_numbers_survive_any_json_beside_them(values, form, other):
    columns, rows = {"t": [*range(len(values))], "x": values}, [*enumerate(values)]
    forms = {
        "columns": columns,
        "records": [{"t": t, "x": x} for t, x in rows],
        "split": {"columns": ["t", "x"], "data": rows},
    }
    assert cells(read(json.dumps({"other": other, "record": forms[form]}), sheet="record")) == columns


@pytest.mark.parametrize("kind", SAMPLES)
def test_damaged_files(kind):
    whole = read(SAMPLES[kind])
    assert [*cells(whole).values()][-3:] == [T, X, Y]
    assert "trajectories" in use(whole, {})
    rng, tries, garbled = np.random.default_rng(0), EXAMPLES // 10, 0
    for _ in range(tries):
        content = bytearray(SAMPLES[kind])
        places = rng.integers(0, len(content), rng.integers(1, 4))
        for place in places:
            content[place] = rng.integers(256)
        cut = len(content) if rng.random() < 0.8 else rng.integers(len(content))
        try:
            table = read(bytes(content[:cut]), TableLimits(max_bytes=10**7))
        except InputError:
            continue
        use(table, {})
        # A byte spoils two cells at most, where it was the mark between them. A cut spoils one more.
        garbled += (Counter(numbers_in(table)) - Counter(numbers_in(whole))).total() > 2 * len(places) + 1
    # Without a checksum, a rare hit on a column's type or offset changes all of it unnoticed.
    assert garbled <= tries // 20


@seeded
@given(
    st.lists(st.tuples(*[st.floats(-1e9, 1e9).map(lambda x: round(x, 2) + 0.0)] * 2), min_size=3, max_size=8),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), (" ", "."), ("|", ".")]),
    st.sampled_from(["", "Title\n\n", "# note\n"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_numbers_survive_any_dialect(rows, marks, title, end, encoding):
    separator, decimal = marks
    body = "".join(f"{x:.2f}{separator}{y:.2f}\n" for x, y in rows).replace(".", decimal)
    table = read(f"{title}x{separator}y\n{body}".replace("\n", end).encode(encoding))
    assert cells(table) == {"x": [x for x, _ in rows], "y": [y for _, y in rows]}
