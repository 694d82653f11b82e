"""A batch in words, with a corner of its table."""

from driftfit.core.result.batch import BatchResult
from driftfit.core.wording.data import by_reason
from driftfit.core.wording.numbers import counted, number
from driftfit.core.wording.score import likelihood_over
from driftfit.core.wording.sections import Grid, Line, Section, facts, filled

_MOST_ROWS, _MOST_ESTIMATES, _MOST_ERRORS = 12, 5, 5


def batch_sections(result: BatchResult) -> list[Section]:
    pairs = [("Fits", f"{result.succeeded:,} succeeded, {result.failed:,} failed"), ("Unit", result.time_unit)]
    if test := result.held_out:
        total = likelihood_over(test.log_likelihood, test.observations) if test.windows else "Nothing scored"
        pairs.append(("Held out", f"{total}, in {counted(test.windows, 'window')}"))
    pairs += [("Left out", text) for text in by_reason((each.column, each.reason) for each in result.left_out)]
    label, *fields = result.table[0]
    shown = [label, "verdict", *[name for name in fields if name.endswith(".estimate")][:_MOST_ESTIMATES]]
    rows = [[_cell(row[name]) for name in shown] for row in result.table[:_MOST_ROWS]]
    header = [name.removesuffix(".estimate") for name in shown]
    errors = by_reason((_cell(row[label]), str(row["error"])) for row in result.table if row["error"])
    return filled(
        Section("Batch", facts([*pairs, *(("Note", note) for note in result.notes)])),
        Section("First estimates", [Grid(header, rows, len(result.table) - len(rows))]),
        Section("First failures", [Line(text, "warning") for text in errors[:_MOST_ERRORS]]),
    )


def _cell(value: object) -> str:
    return "" if value is None else number(value) if isinstance(value, float) else str(value)
