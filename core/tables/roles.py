"""Which columns are time, trajectory and state, where the request does not say."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from driftfit.core.arrays import Vector
from driftfit.core.errors import InputError
from driftfit.core.result.data import Column, LeftOut
from driftfit.core.spec.data import Selection
from driftfit.core.tables.table import Table, as_numbers, listed, shown

LARGEST_TIME = 1e100
NEARLY_EMPTY = "nearly empty"
SAMPLE_ROWS = 20_000
"""A column whose name hints at a role must bear it out in this many rows."""

_CLOCK = ("time", "times", "timestamp", "datetime", "date", "zeit", "datum", "tiempo", "fecha")
_UNITS = ("year", "yr", "quarter", "month", "week", "day", "hour", "minute", "second", "sec", "millisecond")
_SHORT_UNITS = ("s", "ms", "us", "ns", "min", "h", "hr", "d", "in", "utc", "ka", "kyr", "ma", "bp", "ago")
# In order of preference: of `year` and `month`, only the first can order the rows.
_TIME_WORDS: tuple[str, ...] = (
    *_CLOCK,
    "t",
    "elapsed",
    "epoch",
    *_UNITS,
    "millis",
    "micros",
    "timepoint",
    "generation",
    "frame",
    "step",
    "period",
    "age",
)
_TIME_WORDS += ("temps", "tempo", "tijd", "tid", "czas", "время")
_GROUP_WORDS = {"track", "trajectory", "traj", "path", "replicate", "rep", "run", "trial", "subject", "group"}
_GROUP_WORDS |= {"episode", "realization", "realisation", "experiment", "sim", "simulation"}
_COUNTABLE = {"particle", "individual", "patient", "animal", "cell", "mouse", "agent", "person", "participant"}
"""A column of whole numbers with such a name may count these things rather than label them."""
_ID_WORDS = {"id", "index", "idx", "no", "nr", "num", "number"}
_INDEX_WORDS = _ID_WORDS | {"row", "rownames", "unnamed", "obs", "level"}


@dataclass(frozen=True)
class Axes:
    """The columns that place a row: in time, and in a trajectory."""

    time: Column | None
    group: Column | None
    notes: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return [column.name for column in (self.time, self.group) if column]


def words(name: str) -> list[str]:
    """`TrackID (µm)` gives track, id: what is in brackets is a unit."""
    bare = re.sub(r"[(\[].*", "", name[:200]) or name[:200]
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", bare).lower())


def names_a_trajectory(name: str) -> bool:
    return not _GROUP_WORDS.isdisjoint(words(name))


def find_axes(table: Table, selection: Selection, reserved: Sequence[str]) -> Axes:
    """The named time and group, else the evident ones among the columns that are not `reserved`."""
    if selection.time is not None and selection.time == selection.group:
        raise InputError(f"Column {shown(selection.time)} is named as both `time` and `group`. Name two columns.")
    taken = {*reserved, selection.time, selection.group}
    free = [column for column in table.columns if selection.detect and column.name not in taken and _varies(column)]
    notes = []
    if selection.group is not None:
        group: Column | None = table.column(selection.group, "group")
    elif group := _evident_group(table, free):
        notes.append(f"Column {shown(group.name)} was taken to tell trajectories apart. `group` names another.")
    if group:
        labels(group)
    if selection.dt is not None:
        free = [column for column in free if column.type != "text"]
    if selection.time is not None:
        time: Column | None = usable(table.column(selection.time, "time"), ("number", "datetime", "duration"))
    elif time := _evident_time(table, [column for column in free if column is not group], group):
        if _is_age(time.name) and not selection.reverse_time:
            raise InputError(
                f"Column {shown(time.name)} looks like the time axis, but an age can run either way. "
                "Name it as `time`, with `reverse_time` if the largest value is the earliest."
            )
        usable(time, ("number", "datetime", "duration"))
        use = "time" if selection.dt is None else "the order of the rows"
        notes.append(f"Column {shown(time.name)} was taken for {use}. `time` names another.")
    if time and _size(time) > LARGEST_TIME:
        raise InputError(f"The times in column {shown(time.name)} are too large to work with. Rescale them.")
    return Axes(time, group, tuple(notes))


def usable(column: Column, types: Sequence[str] = ("number",)) -> Column:
    """The column, if it holds finite values of one of these types."""
    if column.problem:
        raise InputError(column.problem)
    if column.type not in types:
        holds = {"text": "holds text", "empty": "is empty"}.get(column.type, "holds dates or times")
        wanted = "numbers" if len(types) == 1 else "numbers or dates (`date_format` gives the dates' pattern)"
        raise InputError(f"Column {shown(column.name)} {holds}. Choose a column of {wanted}.")
    return column


def labels(column: Column) -> Column:
    """The column, if its labels were read without loss."""
    if column.problem:
        raise InputError(column.problem)
    if _size(column) >= 2**53:
        raise InputError(
            f"The labels in column {shown(column.name)} are too long to be told apart as numbers. "
            "List the column in the read option `text`."
        )
    return column


def default_states(table: Table, axes: Axes, used: Sequence[str], detect: bool) -> tuple[list[str], list[LeftOut]]:
    """The columns that can be a state, and the reason against each of the others."""
    states, left_out, taken = [], [], {*used, *axes.names}
    numeric = [column for column in table.columns if column.name not in taken and not _not_data(column)]
    fullest = table.rows - min((column.missing for column in numeric), default=0)
    for column in table.columns:
        if column.name in taken:
            continue
        if column.problem:
            raise InputError(f"{column.problem} To fit without this column, name the others in `columns`.")
        # Where rows must be complete, a few figures beside the table would cost nearly all of it.
        sparse = NEARLY_EMPTY if table.rows - column.missing <= fullest / 10 else None
        if reason := _not_data(column) or (detect and (sparse or _bookkeeping(table, column, axes.group))):
            left_out.append(LeftOut(column=column.name, reason=reason))
        else:
            states.append(column.name)
    return states, left_out


def no_states(left_out: Sequence[LeftOut], axes: Axes) -> InputError:
    reasons = [f"{shown(item.column)}: {item.reason}" for item in left_out[:8]]
    reasons += [f"{listed(axes.names)}: time or group"] if axes.names else []
    return InputError(
        f"No column is left to fit ({'; '.join(reasons) or 'all are inputs'}). "
        "Name the state in `columns`, or check how the file was read."
    )


def _size(column: Column) -> float:
    return max(abs(column.minimum or 0), abs(column.maximum or 0))


def _varies(column: Column) -> bool:
    return column.type != "empty" and (column.type != "number" or column.minimum != column.maximum)


def _not_data(column: Column) -> str | None:
    if column.type != "number":
        return {"text": "text", "empty": "empty"}.get(column.type, "dates or times")
    return None if _varies(column) or column.infinite else "constant"


def _bookkeeping(table: Table, column: Column, group: Column | None) -> str | None:
    if column.name in table.reading.time_parts:
        return "another measure of time"
    if column.step is not None:
        return "a row index" if abs(column.step) == 1 else "evenly spaced, like a clock"
    parts = words(column.name)
    if _time_rank(table, column, group) is not None:
        return "another measure of time"
    if parts and parts[-1] == "id" and _whole(_sample(table, column)):
        return "an identifier"
    # A saved frame's index has no name of its own, and has gaps once rows have been filtered out.
    unnamed = column is table.columns[0] and column.name == "column_1" and table.reading.header_row != 0
    if unnamed or (_INDEX_WORDS.issuperset(set(parts) - {"0"}) and set(parts) - {"0", "level", "number", "num"}):
        values = _sample(table, column)
        if _whole(values) and len(np.unique(values)) == len(values) and (unnamed or (np.diff(values) > 0).all()):
            return "a row index"
    return None


def _sample(table: Table, column: Column) -> Vector:
    (values,) = table.cells.views([column.name], 0, min(table.rows, SAMPLE_ROWS))
    return values[np.isfinite(values)]


def _whole(values: Vector) -> bool:
    return bool((values == np.rint(values)).all())


def _evident_group(table: Table, free: list[Column]) -> Column | None:
    """A column of repeated labels whose name says that it numbers trajectories."""
    candidates: list[tuple[bool, int, int, Column]] = []
    for column in free:
        parts = words(column.name)
        kind = set(parts) - _ID_WORDS - {"name", "label"}
        by_kind = len(kind) == 1 and kind <= _GROUP_WORDS | _COUNTABLE
        named_id = parts[-1:] in (["id"], ["identifier"]) or parts == ["trackid"]
        if not (by_kind or named_id) or column.type not in ("number", "text"):
            continue
        if column.type == "number" and not _whole(_sample(table, column)):
            continue
        if column.type == "number" and kind <= _COUNTABLE and not named_id and not _times_repeat(table, free):
            continue
        values = table.cells.slice([column.name], 0, min(table.rows, 10 * SAMPLE_ROWS)).to_series().drop_nulls()
        if 2 * values.n_unique() <= len(values):
            candidates.append((by_kind, values.n_unique(), -len(candidates), column))
    # Of nested labels (group, subject) the finer one tells trajectories apart.
    return max(candidates)[-1] if candidates else None


def _times_repeat(table: Table, columns: list[Column]) -> bool:
    times = (_sample(table, c) for c in columns if c.type != "text" and (c.type != "number" or _time_hints(c.name)))
    return any(len(np.unique(values)) < 0.9 * len(values) for values in times)


def _evident_time(table: Table, free: list[Column], group: Column | None) -> Column | None:
    ranks = [(rank, i) for i, column in enumerate(free) if (rank := _time_rank(table, column, group)) is not None]
    if ranks:
        return free[min(ranks)[1]]
    # Whatever its name, a leading column that advances evenly is a clock: no noisy state does that.
    numeric = [column for column in table.columns if column.type == "number" and column is not group]
    leading = next((column for column in numeric if not _counts_rows(table, column)), None)
    return leading if leading and leading.step is not None and leading in free and len(numeric) > 1 else None


def _counts_rows(table: Table, column: Column) -> bool:
    """Whether the column counts by one, without ever starting again."""
    return column.step in (1, -1) and (column.maximum or 0) - (column.minimum or 0) + 1 >= table.rows - column.missing


def is_named_like_time(name: str) -> bool:
    return bool(_time_hints(name)) and not _is_age(name)


def _is_age(name: str) -> bool:
    return bool({"age", "bp", "ago"} & set(words(name.replace("(", " "))))


def _time_hints(name: str) -> list[str]:
    return [word for part in words(name) for word in (part, part.removesuffix("s")) if word in _TIME_WORDS]


def _time_rank(table: Table, column: Column, group: Column | None) -> float | None:
    """How strongly a column claims to be time, least first; None if it does not."""
    if column.type in ("datetime", "duration"):
        steps = _steps(table, column, group)
        # The day of a recording, repeated on every row, gives way to a finer clock.
        rank = -2.0 if 2 * np.count_nonzero(steps) > len(steps) else _TIME_WORDS.index("epoch") + 1.5
        return rank + 0.1 * (column.type == "duration") if steps.any() or not len(steps) else None
    if not (hints := _time_hints(column.name)):
        return None
    parts, rank = words(column.name), min(map(_TIME_WORDS.index, hints))
    if parts[0] in _CLOCK and all(part in _SHORT_UNITS or part.removesuffix("s") in _UNITS for part in parts[1:]):
        # Text too: dates that could not be read must not pass for an absence of time.
        return rank if column.type == "number" else len(_TIME_WORDS) + 1
    if column.type != "number" or _size(column) > LARGEST_TIME:
        return None
    # `T` may be a temperature and `cases per day` a count, which can rise steadily too, but not in equal steps.
    bare = all(part in _SHORT_UNITS or part in _ID_WORDS or part.removesuffix("s") in _TIME_WORDS for part in parts)
    clear = (bare and (hints[0] != "t" or column.name.startswith("t"))) or bool(set(hints) & set(_CLOCK))
    clear |= parts[0].removesuffix("s") in _UNITS and bool({"post", "after", "since", "from", "elapsed"} & set(parts))
    return rank + 1 if column.step is not None or _advances(table, column, group, evenly=not clear) else None


def _advances(table: Table, column: Column, group: Column | None, evenly: bool) -> bool:
    steps = _steps(table, column, group)
    moves = steps[steps != 0]
    if not len(moves):
        return False
    moves = moves if 2 * (moves > 0).sum() >= len(moves) else -moves
    ahead, back = moves[moves > 0], -moves[moves < 0]
    usual = np.median(ahead)
    # Time goes back seldom, or a long way. A drifting state goes back often, and by as little as it goes on.
    if len(back) <= 0.02 * len(moves) + 1 or (len(back) <= 0.35 * len(moves) and np.median(back) >= 1.9 * usual):
        steady = len(back) == 0 or len(moves) > 20 or np.median(back) >= 1.9 * usual
        return bool(steady and (not evenly or np.isclose(ahead, usual, rtol=1e-3, atol=0).sum() >= 0.6 * len(steps)))
    grid = np.diff(np.unique(_sample(table, column)))
    shuffled = len(grid) > 10 and np.allclose(grid, grid[0], rtol=1e-3, atol=0)
    return bool(shuffled and not evenly and (group is not None or len(grid) + 1 == table.rows - column.missing))


def _steps(table: Table, column: Column, group: Column | None) -> Vector:
    """The changes from row to row within trajectories, near the top of the table."""
    if group is None:
        return np.diff(_sample(table, column))
    head = table.cells.slice([column.name, group.name], 0, min(table.rows, 10 * SAMPLE_ROWS))
    steps = as_numbers(head.select(pl.col(column.name).diff().over(pl.col(group.name))).to_series())
    return steps[np.isfinite(steps)]
