"""A result as text for a terminal. It is built from plain strings, so no name is ever read as markup."""

import textwrap
from collections.abc import Iterator, Sequence

import typer
from rich.cells import cell_len

from driftfit.core.result.base import Quantity
from driftfit.core.result.fit import FitResult
from driftfit.service.wording import conclusions
from driftfit.service.wording.data import data_facts
from driftfit.service.wording.numbers import counted, estimate_and_interval, p_value, percent, printable

_INDENT = "  "
_WIDEST_ALIGNED = 40
_NARROWEST = 40


def result_text(result: FitResult, width: int | None, styled: bool) -> str:
    """Prose is wrapped to `width`, if there is one. Warnings come last, where they stay in view."""
    level, support = percent(conclusions.settings_of(result)["level"]), set(result.support)
    facts = data_facts(result.data) if result.data else []
    constants = [(each.name, each) for each in result.coefficients if each.name not in support]
    others = [*constants, *conclusions.other_quantities(result.model_copy(update={"noise": None}))]
    terms = [(each.name, each) for each in conclusions.selected(result)]
    remarks = [*conclusions.findings(result), *conclusions.doubts(result), *conclusions.limits(result)]
    warnings = conclusions.warnings(result)
    sections = [
        ("Data", [_wrapped(f"{name:<10}", text, width) for name, text in facts]),
        ("Equations", [_wrapped("", text, width, hang=4) for text in result.equations]),
        ("Constants and other estimates", list(_table(others, level))),
        (conclusions.headline(result), list(_table(terms, level)) or [""]),
        ("What this shows", [_wrapped("- ", text, width) for text in remarks]),
        (counted(len(warnings), "warning"), [_wrapped("! ", text, width) for text in warnings]),
    ]
    return "\n\n".join(
        "\n".join([typer.style(title, bold=True) if styled else title, *lines]).rstrip()
        for title, lines in sections
        if lines
    )


def _table(rows: Sequence[tuple[str, Quantity]], level: str) -> Iterator[str]:
    if not rows:
        return
    cells = [("name", "estimate", f"{level} interval", "p-value")]
    cells += [(printable(name), *estimate_and_interval(each), p_value(each)) for name, each in rows]
    widths = [min(max(map(cell_len, column)), _WIDEST_ALIGNED) for column in zip(*cells, strict=True)]
    for name, *figures in cells:
        aligned = "".join(f"   {figure:>{width}}" for figure, width in zip(figures, widths[1:], strict=True))
        yield f"{_INDENT}{name}{' ' * (widths[0] - cell_len(name))}{aligned}".rstrip()


def _wrapped(lead: str, text: str, width: int | None, hang: int = 0) -> str:
    first, text = _INDENT + lead, printable(text)
    if width is None:
        return first + text
    rest = " " * (len(first) + hang)
    width = max(width, _NARROWEST)
    return textwrap.fill(
        text, width, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
    )
