"""A result as text for a terminal. It is built from plain strings, so no name is ever read as markup."""

import textwrap
from collections.abc import Iterator

import typer
from rich.cells import cell_len

from driftfit.core.result.fit import FitResult
from driftfit.service.wording import conclusions, estimates
from driftfit.service.wording.data import data_facts
from driftfit.service.wording.model import equation_notes
from driftfit.service.wording.numbers import counted, percent, printable

_INDENT = "  "
_WIDEST_ALIGNED = 40
_NARROWEST = 40
_MOST_SIDE_ROWS = 6


def result_text(result: FitResult, width: int | None, styled: bool) -> str:
    """Prose is wrapped to `width`, if there is one. Warnings come last, where they stay in view."""
    level = percent(conclusions.settings_of(result)["level"])
    facts = data_facts(result.data) if result.data else []
    equations = [_wrapped("", text, width, hang=4) for text in result.equations]
    notes = [_wrapped("", " ".join(equation_notes(result)), width)] * bool(result.data)
    limits = [*conclusions.doubts(result), *conclusions.limits(result)]
    warnings, most_others = conclusions.warnings(result), _MOST_SIDE_ROWS + len(result.contrasts)
    verdict, reasons = conclusions.verdict(result)
    sections = [
        ("Data", [_wrapped(f"{name:<10}", text, width) for name, text in facts]),
        ("Equations", equations + notes),
        ("Constants", list(_table(estimates.constants(result), level, width, _MOST_SIDE_ROWS))),
        ("Other estimates", list(_table(estimates.others(result), level, width, most_others))),
        ("In the best model, but in doubt", list(_table(estimates.doubtful_terms(result), level, width))),
        (conclusions.headline(result), list(_table(estimates.terms(result), level, width)) or [""]),
        ("What can be concluded", [_wrapped("- ", text, width) for text in conclusions.findings(result)]),
        ("What cannot", [_wrapped("- ", text, width) for text in limits]),
        (verdict, [_wrapped("", text, width) for text in reasons]),
        (counted(len(warnings), "warning"), [_wrapped("! ", text, width) for text in warnings]),
    ]
    return "\n\n".join(
        "\n".join([typer.style(title, bold=True) if styled else title, *lines]).rstrip()
        for title, lines in sections
        if lines
    )


def _table(quantities: estimates.Named, level: str, width: int | None, most: int | None = None) -> Iterator[str]:
    if not quantities:
        return
    rows, footnotes = estimates.table(quantities[:most])
    cells = [["name", "estimate", f"{level} interval", "p-value", "probability"]]
    cells += [[printable(row.name), row.estimate, row.interval, row.p_value, row.probability] for row in rows]
    shown = [place for place in range(len(cells[0])) if place < 3 or any(row[place] for row in cells[1:])]
    cells = [[row[place] for place in shown] for row in cells]
    widths = [min(max(map(cell_len, column)), _WIDEST_ALIGNED) for column in zip(*cells, strict=True)]
    for (name, *figures), remark in zip(cells, ["", *(row.remark for row in rows)], strict=True):
        aligned = "".join(f"   {figure:>{size}}" for figure, size in zip(figures, widths[1:], strict=True))
        yield f"{_INDENT}{name}{' ' * (widths[0] - cell_len(name))}{aligned}   {printable(remark)}".rstrip()
    if len(rows) < len(quantities):
        yield f"{_INDENT}and {len(quantities) - len(rows):,} more, which --json and --report show"
    yield from (_wrapped("", text, width, hang=4) for text in footnotes)


def _wrapped(lead: str, text: str, width: int | None, hang: int = 0) -> str:
    first, text = _INDENT + lead, printable(text)
    if width is None:
        return first + text
    rest = " " * (len(first) + hang)
    width = max(width, _NARROWEST)
    return textwrap.fill(
        text, width, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
    )
