"""Whatever the bytes, the outcome is a table or an InputError. FUZZ_EXAMPLES lengthens the run."""

import contextlib
import json
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftfit.core.errors import InputError
from driftfit.core.spec.data import Selection
from driftfit.core.tables import TableLimits, as_table, event_times, trajectories
from tests.core.tables.samples import SAMPLES
from tests.core.tables.support import cells, everything, read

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


def use(table, selection):
    with contextlib.suppress(InputError):
        found = trajectories(table, Selection(**selection))
        rows = everything(found)
        assert np.isfinite(rows.values).all() and np.isfinite(rows.time).all()
        assert (np.diff(rows.time)[np.diff(rows.track) == 0] > 0).all()
        assert found.step > 0 and found.preview(10)
    with contextlib.suppress(InputError):
        events = event_times(table, Selection(**selection))
        assert (np.diff(events.time)[np.diff(events.track) == 0] >= 0).all()


@seeded
@given(st.lists(st.lists(st.sampled_from(WORDS), max_size=4), max_size=10), st.sampled_from(",;\t "))
def test_any_text(rows, separator):
    with contextlib.suppress(InputError):
        use(read("\n".join(separator.join(row) for row in rows)), {})


@seeded
@given(st.data(), SELECTIONS)
def test_any_selection(data, selection):
    numbers = st.sampled_from([None, 0, 1, 2, 3, 4, 5, 6, 0.5, -1, 1e308, -1e308, np.inf])
    dates = st.sampled_from([None, *(f"2024-0{month}-0{day}" for month in (1, 2) for day in (1, 2, 9))])
    kinds = [
        st.integers(0, 30),
        numbers,
        dates,
        st.sampled_from([None, "a", "b"]),
        st.sampled_from(["23:30", "0:30:00"]),
    ]
    size = data.draw(st.integers(1, 12))
    columns = st.one_of([st.lists(kind, min_size=size, max_size=size) for kind in kinds])
    table = as_table(data.draw(st.dictionaries(NAMES, columns, min_size=2)))
    use(table, {key: value for key, value in selection.items() if data.draw(st.booleans())})


@seeded
@given(JSON)
def test_any_json(value):
    with contextlib.suppress(InputError):
        use(read(json.dumps(value)), {})


@pytest.mark.parametrize("kind", SAMPLES)
def test_damaged_files(kind):
    rng = np.random.default_rng(0)
    for _ in range(EXAMPLES // 10):
        content = bytearray(SAMPLES[kind])
        for place in rng.integers(0, len(content), rng.integers(1, 4)):
            content[place] = rng.integers(256)
        with contextlib.suppress(InputError):
            cut = len(content) if rng.random() < 0.8 else rng.integers(len(content))
            use(read(bytes(content[:cut]), TableLimits(max_bytes=10**7)), {})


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
