"""Sections as text for a terminal. It is built from plain strings, so no name is ever read as markup."""

import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from driftfit.core.wording.numbers import printable
from driftfit.core.wording.sections import Grid, Line, Section

_INDENT = "  "
_WIDEST_ALIGNED = 40
_NARROWEST = 40
_MARKS = {"point": "- ", "warning": "! "}
_BOLD = "\x1b[1m{}\x1b[0m"


def as_text(sections: Sequence[Section], width: int | None = None, styled: bool = False) -> str:
    """Prose is wrapped to `width`, if there is one."""
    texts = []
    for section in sections:
        lines = [(_BOLD if styled else "{}").format(printable(section.title))]
        for part in section.parts:
            lines += _aligned(part) if isinstance(part, Grid) else [_wrapped(part, width)]
        texts.append("\n".join(lines).rstrip())
    return "\n\n".join(texts)


def _aligned(grid: Grid) -> Iterator[str]:
    cells = [[*map(printable, row)] for row in (grid.header, *grid.rows)]
    widths = [min(max(map(cell_len, column)), _WIDEST_ALIGNED) for column in zip(*cells, strict=True)]
    for name, *figures in cells:
        sizes = (size if heading else 0 for heading, size in zip(grid.header[1:], widths[1:], strict=True))
        aligned = "".join(f"   {figure:>{size}}" for figure, size in zip(figures, sizes, strict=True))
        yield f"{_INDENT}{name}{' ' * (widths[0] - cell_len(name))}{aligned}".rstrip()
    if grid.omitted:
        yield f"{_INDENT}and {grid.omitted:,} more, which the JSON result has"


def _wrapped(line: Line, width: int | None) -> str:
    first, text = _INDENT + (f"{line.label:<10}" if line.label else _MARKS.get(line.style, "")), printable(line.text)
    if width is None:
        return first + text
    rest = " " * (len(first) + 4 * (line.style == "formula"))
    width = max(width, _NARROWEST)
    return textwrap.fill(
        text, width, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
    )
