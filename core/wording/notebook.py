"""Sections as HTML inside a notebook's page. It sets no colour of text, so that it suits a dark theme too."""

from collections.abc import Sequence
from html import escape

from driftfit.core.wording.numbers import printable, shortened
from driftfit.core.wording.sections import Grid, Line, Section

# A notebook saves what it shows, and a network may have thousands of equations.
_MOST_ROWS, _MOST_CHARACTERS = 30, 1500
_LINE_STYLES = {
    "prose": "",
    "formula": "font-family:monospace",
    "point": "display:list-item;margin-left:1.5em",
    "warning": "border-left:3px solid #d97706;padding-left:.6em",
}
_CELL = "padding:.15em .7em;font-variant-numeric:tabular-nums;text-align:"


def as_html(sections: Sequence[Section]) -> str:
    # The classes keep MathJax from reading two dollar signs in users' names as a formula.
    opening = '<div class="tex2jax_ignore mathjax_ignore" style="max-width:56em;line-height:1.4">'
    return f"{opening}{''.join(map(_section, sections))}</div>"


def _section(section: Section) -> str:
    parts = (_grid(part) if isinstance(part, Grid) else _line(part) for part in section.parts[:_MOST_ROWS])
    title, body = f"<b>{_text(section.title)}</b>", "".join(parts) + _more(len(section.parts) - _MOST_ROWS)
    if section.is_aside:
        return f'<details style="margin:.7em 0"><summary style="display:list-item">{title}</summary>{body}</details>'
    return f'<div style="margin:.7em 0">{title}{body}</div>'


def _line(line: Line) -> str:
    label = f"<i>{_text(line.label)}:</i> " if line.label else ""
    return f'<div style="margin:.2em 0;{_LINE_STYLES[line.style]}">{label}{_text(line.text)}</div>'


def _grid(grid: Grid) -> str:
    sides = ["right" if place and heading else "left" for place, heading in enumerate(grid.header)]

    def row(cells: Sequence[str], tag: str) -> str:
        tagged = (
            f'<{tag} style="{_CELL}{side}">{_text(cell)}</{tag}>' for cell, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{''.join(tagged)}</tr>"

    body = "".join(row(cells, "td") for cells in grid.rows[:_MOST_ROWS])
    table = f'<table style="margin:.2em 0"><thead>{row(grid.header, "th")}</thead><tbody>{body}</tbody></table>'
    return table + _more(grid.omitted + len(grid.rows[_MOST_ROWS:]))


def _more(count: int) -> str:
    return _line(Line(f"and {count:,} more")) if count > 0 else ""


def _text(text: str) -> str:
    return escape(printable(shortened(text, _MOST_CHARACTERS)))
