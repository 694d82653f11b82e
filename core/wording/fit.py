"""A fit in a screen or two."""

from driftfit.core.result.fit import FitResult
from driftfit.core.wording import conclusions, estimates, modes
from driftfit.core.wording.data import data_facts
from driftfit.core.wording.model import equation_notes, likelihood
from driftfit.core.wording.numbers import counted, percent
from driftfit.core.wording.sections import Grid, Line, Section, facts, filled

_MOST_SIDE_ROWS = 6


def fit_sections(result: FitResult) -> list[Section]:
    """Warnings come last, where they stay in view in a terminal."""
    level, warnings = percent(conclusions.settings_of(result)["level"]), conclusions.warnings(result)
    limits = [*conclusions.doubts(result), *conclusions.limits(result)]
    verdict, reasons = conclusions.verdict(result)
    derived = _table(estimates.derived(result), level, estimates.derived_shown(result))
    return filled(
        *model_sections(result),
        Section("Constants", _table(estimates.constants(result), level, _MOST_SIDE_ROWS)),
        Section("Other estimates", _table(estimates.others(result), level, _MOST_SIDE_ROWS)),
        Section("In the best model, but in doubt", _table(estimates.doubtful_terms(result), level)),
        Section(conclusions.headline(result), _table(estimates.terms(result), level) or [Line("")]),
        Section("Derived quantities", [*derived, *map(Line, estimates.derived_notes(result))]),
        *(
            Section(point.title, [*_table(point.figures, level), *map(Line, point.notes)])
            for point in modes.fixed_points(result)
        ),
        Section("Likelihood", [*map(Line, likelihood(result))]),
        Section("What can be concluded", [Line(text, "point") for text in conclusions.findings(result)], is_aside=True),
        Section("What cannot", [Line(text, "point") for text in limits], is_aside=True),
        Section(verdict, [*map(Line, reasons)]),
        Section(counted(len(warnings), "warning"), [Line(text, "warning") for text in warnings]),
    )


def model_sections(result: FitResult) -> list[Section]:
    """How the data were read, and the equations."""
    notes = [Line(" ".join(equation_notes(result)))] * bool(result.data)
    return filled(
        Section("Data", facts(data_facts(result.data)) if result.data else [], is_aside=True),
        Section("Equations", [*(Line(text, "formula") for text in result.equations), *notes]),
    )


def _table(quantities: estimates.Named, level: str, most: int | None = None) -> list[Line | Grid]:
    if not quantities:
        return []
    rows, footnotes = estimates.table(quantities[:most])
    cells = [["name", "estimate", f"{level} interval", "p-value", "probability", ""]]
    cells += [[row.name, row.estimate, row.interval, row.p_value, row.probability, row.remark] for row in rows]
    shown = [place for place in range(len(cells[0])) if place < 3 or any(row[place] for row in cells[1:])]
    header, *body = ([row[place] for place in shown] for row in cells)
    return [Grid(header, body, len(quantities) - len(rows)), *map(Line, footnotes)]
