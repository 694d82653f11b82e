"""Finds the table among the lines of a file: titles, header rows, data and footers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from driftfit.core.errors import InputError
from driftfit.core.spec.data import ReadOptions
from driftfit.core.tables.reading.dates import date_patterns
from driftfit.core.tables.reading.numbers import MISSING, looks_numeric
from driftfit.core.tables.roles import words
from driftfit.core.tables.table import shown

_LABELLED_ROW = r"(?:[#@!]\w+|#{3,})(?=[,;\t|]).*[,;\t|] ?-?\d"
COMMENT = rf"[ \t]*(?!{_LABELLED_ROW})(?:#(?!\d|N/?A|NV|[A-Z/0]+[!?])|%(?!\w)|//|@|!|```)"
"""Spreadsheet errors such as #N/A and ####, and labels such as #3 and @ann, are cells."""
_TOTALS = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|mean|average|avg|median|std|sd|min|max|count):?")
_KEYWORD = re.compile(r".*[:=]|[^a-z]+|(?i:columns?|cols|fields?|names?|variables?|header|labels?|data)")
_NAME_WITH_UNIT = r"\S+(?: [(\[][^)\]]{0,40}[)\]])?"
_JUDGED_COLUMNS = 60
_LOOK_AHEAD = 40

Cells = list[str]
_COMMENT = re.compile(COMMENT)


@dataclass(frozen=True)
class Line:
    number: int
    """Counted from 1. A record with a quoted line break has the number of its first line."""
    text: str
    cells: Cells

    @property
    def comment(self) -> bool:
        return _COMMENT.match(self.text) is not None

    @property
    def counts(self) -> bool:
        return any(self.cells) and not self.comment

    @cached_property
    def filled(self) -> int:
        """The width without trailing empty cells."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)


@dataclass(frozen=True)
class TableLayout:
    names: Cells
    header_row: int
    first_row: int
    footer_rows: int
    notes: list[str]


def is_value(cell: str, units: bool = True) -> bool:
    return looks_numeric(cell, units) or (any(map(str.isdigit, cell)) and bool(date_patterns(cell)))


class _Body:
    """What the rows of data look like, against which the first and the last lines are judged."""

    def __init__(self, lines: Sequence[Line], missing: Sequence[str]) -> None:
        self._missing = MISSING | {word.lower() for word in missing}
        late = lines[len(lines) // 2 :] if len(lines) > 200 else lines
        sample = late[:: len(late) // 12 + 1]
        sample = [line for line in sample if any(map(is_value, line.cells[:_JUDGED_COLUMNS]))] or sample
        widths = Counter(len(line.cells) for line in sample)
        self.width = max(widths, key=lambda width: (widths[width] * width, width))
        self.rows = [line for line in sample if len(line.cells) == self.width]
        self.filled = max(line.filled for line in self.rows)
        self.valued = []
        for j in range(min(self.width, _JUDGED_COLUMNS)):
            cells = [line.cells[j] for line in self.rows if line.cells[j].lower() not in self._missing]
            if cells and 2 * sum(map(self._is_value, cells)) >= len(cells):
                self.valued.append(j)

    @staticmethod
    def _is_value(cell: str) -> bool:
        return is_value(cell) or re.fullmatch(r"-?\d+[.,]\d+[^\W\d]{1,4}", cell) is not None

    def tally(self, line: Line) -> tuple[int, int]:
        """How many values and how many words a line has where the data have values."""
        cells = [line.cells[j] for j in self.valued if j < len(line.cells)]
        values = sum(map(self._is_value, cells))
        return values, sum(cell.lower() not in self._missing for cell in cells) - values

    def labelled(self, line: Line) -> bool:
        """Whether a word opens the line where the data have a value."""
        first = line.cells[0]
        return 0 in self.valued and first.lower() not in self._missing and not self._is_value(first)

    def is_heading(self, line: Line) -> bool:
        """Whether the line is wide enough to name the columns, and more words than values."""
        values, strays = self.tally(line)
        wide = 2 * sum(map(bool, line.cells)) > self.filled or (line.filled == self.filled == 2 and not line.cells[0])
        return wide and (strays > values or not self.valued)

    def is_sparse(self, line: Line) -> bool:
        return 2 * self.tally(line)[0] <= len(self.valued) or len(line.cells) < self.filled


def find_layout(head: Sequence[Line], tail: Sequence[Line], delimiter: str, options: ReadOptions) -> TableLayout:
    """`head` and `tail` are the first and the last lines, which may be the same ones."""
    lines = [line for line in head if line.counts]
    earliest = options.first_row or (options.header_row or 0) + 1
    later = [line for line in lines if line.number >= earliest]
    if not later:
        raise InputError("The file has no rows of data. Check that it was saved in full, and `header_row` if given.")
    body = _Body(later, options.missing)
    start = options.first_row or _first_data(later, body, headed=options.header_row is not None)
    above = [line for line in lines if line.number < start]

    header: Line | None = None
    if options.header_row:
        header = next((line for line in head if line.number == options.header_row < start), None)
        if header is None:
            raise InputError(f"`header_row` is {options.header_row}, but no line above the data starts there.")
        header = (_comment_names(header, body, delimiter) or header) if header.comment else header
        header = _regrouped(header, body) if delimiter == " " and _regrouped(header, body).filled else header
    elif options.header_row is None:
        header = _header([_regrouped(line, body) for line in above] if delimiter == " " else above, body)
        first = next((line for line in later if line.number == start), None)
        if header is None and first and not options.first_row and _counts_columns(first, later, body):
            header, start = first, start + 1
        comments = [line for line in head if line.comment and line.number < start and re.search(r"\w", line.text)]
        if header is None and comments:
            header = _comment_names(comments[-1], body, delimiter)
    if not options.first_row:
        # Rows of bare separators straight under the header are rows of missing values.
        top = max((line.number for line in (*above, *([header] if header else []))), default=0)
        start = next((line.number for line in head if top < line.number < start and _all_missing(line, body)), start)

    ending = [line for line in tail if line.text.strip() and not line.comment and line.number >= start]
    footer = _footer(ending, body) if options.footer_rows is None else options.footer_rows
    skipped = [line for line in above if line.number != (header.number if header else 0)]
    notes = [_note(skipped, "above"), _note([line for line in ending[len(ending) - footer :] if line.counts], "below")]
    return TableLayout(_names(header, body), header.number if header else 0, start, footer, list(filter(None, notes)))


def _note(lines: Sequence[Line], side: str) -> str:
    count = "1 line" if len(lines) == 1 else f"{len(lines)} lines"
    return f"Left out: {count} {side} the data, starting with {shown(lines[0].text)}." if lines else ""


def _all_missing(line: Line, body: _Body) -> bool:
    return bool(line.text.strip()) and not any(line.cells) and len(line.cells) == body.width


def _first_data(lines: Sequence[Line], body: _Body, headed: bool) -> int:
    """The number of the first line of data."""
    if not body.valued:
        return lines[0].number + (not headed)
    for i, line in enumerate(lines):
        values, strays = body.tally(line)
        if body.is_heading(line):
            headed = True
        elif strays > values or line.cells[0].endswith(":") or not (values or (headed and line.filled >= body.filled)):
            continue
        elif body.labelled(line) and any(map(body.is_heading, lines[i + 1 : i + _LOOK_AHEAD])):
            # Metadata by channel, such as `Samples 300 300`.
            continue
        elif headed and not body.is_sparse(line):
            # A stray word here is reported with its row, not skipped.
            return line.number
        elif strays and (body.labelled(line) or not body.is_sparse(line)):
            # Names may be numbers, as in `date,1,2,5`.
            headed = headed or line.filled >= body.filled
        else:
            doubtful = body.is_sparse(line) or 0 not in body.valued
            if headed or not doubtful or not any(map(body.is_heading, lines[i + 1 : i + _LOOK_AHEAD])):
                return line.number
    return lines[-1].number + 1


def _header(above: Sequence[Line], body: _Body) -> Line | None:
    """Of the rows just above the data, the one that names the most columns; the others give units or groups."""
    block: list[Line] = []
    for line in reversed(above):
        fits = 2 * line.filled >= body.filled + (line.filled == 1) and not line.cells[0].endswith(":")
        if block and (not fits or block[-1].number - line.number > 1 + line.text.count("\n")):
            break
        if fits and not (len(set(line.cells)) == 1 < len(line.cells) and line.cells[0].lower() in MISSING):
            block.append(line)

    def merit(line: Line) -> tuple[int, bool, bool, int]:
        timed = any({"t", "time", "date", "timestamp"} & set(words(cell)) for cell in line.cells[:_JUDGED_COLUMNS])
        names = {cell for cell in line.cells[: body.width] if cell and not re.fullmatch(r"[(\[].*[)\]]|[-=_:]+", cell)}
        # An index column has no name, which must not count against its row.
        return len(names) + (not line.cells[0] and timed), timed, not body.tally(line)[0], -line.number

    return max(block, key=merit, default=None)


def _regrouped(line: Line, body: _Body) -> Line:
    """A line above columns that spaces separate: cut into one name for each, or into none if it is a title."""
    stamp = [j for j in body.valued if re.match(r"\d+:\d\d", body.rows[0].cells[j]) and 0 < j <= len(line.cells)]
    choices = [line.cells, re.split(r"\s{2,}|\t", line.text.strip()), re.findall(_NAME_WITH_UNIT, line.text)]
    choices += [[*line.cells[:j], "time of day", *line.cells[j:]] for j in stamp]
    choices += [["", *line.cells]] if _has_row_names(body) else []
    return Line(line.number, line.text, next((cells for cells in choices if len(cells) == body.filled), [""]))


def _has_row_names(body: _Body) -> bool:
    """Whether the first column could be row names, which R writes with no header cell."""
    firsts = [line.cells[0] for line in body.rows]
    counted = all(map(str.isdigit, firsts)) and firsts == sorted(firsts, key=lambda cell: (len(cell), cell))
    return len(set(firsts)) == len(firsts) and (counted or not any(map(looks_numeric, firsts)))


def _counts_columns(first: Line, lines: Sequence[Line], body: _Body) -> bool:
    """Whether the first row is 0, 1, 2, …, as a data frame without names is saved."""
    cells = first.cells[: first.filled]
    unnamed_index = not cells[0]
    cells = cells[unnamed_index:]
    if cells == [str(i) for i in range(len(cells))] and len(cells) + unnamed_index > 1:
        return True
    # Other rising whole numbers are names only above values that are written otherwise.
    below = [cell for line in lines[1:6] for cell in line.cells[unnamed_index : body.filled]]
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 9]
    rising = sorted(set(numbers)) if unnamed_index else list(range(1, len(cells) + 1))
    named = numbers == rising and len(numbers) == len(cells) > 2 - unnamed_index
    return named and not any(cell.lstrip("-").isdigit() for cell in below)


def _comment_names(line: Line, body: _Body, delimiter: str) -> Line | None:
    """The names in a comment such as `# t x y` or `#! FIELDS t x y`."""
    opening = re.sub(r"^\s*[#%/@!]+\s*", "", line.cells[0])
    spaced = re.sub(r"^\s*[#%/@!]+", "", line.text).replace(",", " ")
    choices = [re.findall(_NAME_WITH_UNIT, spaced)]
    if delimiter != " ":
        choices.insert(
            0, [re.sub(r"^(\S+ )?\S+[:=]\s*|^([A-Z]+ ){1,2}(?=\w)", "", opening), *line.cells[1 : line.filled]]
        )
    for cells in choices:
        spare = len(cells) - body.filled
        names = cells[max(spare, 0) :]
        plain = not any(is_value(name) or ":" in name or "=" in name for name in names)
        # In `s1 legend "Energy"`, the bare words are a command.
        plain &= len({name.startswith('"') for name in names}) == 1
        keywords = all(map(_KEYWORD.fullmatch, cells[:spare])) or (spare > 0 and cells[spare - 1].endswith(":"))
        if 0 <= spare <= 2 and plain and keywords and (body.filled > 1 or len(words(names[0])) <= 2):
            return Line(line.number, line.text, names)
    return None


def _names(header: Line | None, body: _Body) -> Cells:
    if header is None:
        return [f"x{j + 1}" for j in range(body.filled)] + [""] * (body.width - body.filled)
    names = header.cells
    if len(names) < body.filled:
        if len(names) < body.filled - 1 or not _has_row_names(body):
            raise InputError(
                f"Line {header.number} names {len(names)} columns, but line {body.rows[0].number} has {body.filled} "
                "cells. Name every column, quote cells that hold the separator, or set `header_row` or `delimiter`."
            )
        names = ["", *names]
    return names + [""] * (body.width - len(names))


def _footer(lines: Sequence[Line], body: _Body) -> int:
    """How many of the last lines are notes, totals or bare separators."""
    footer, openings = 0, Counter(line.cells[0] for line in lines)
    for count, line in enumerate(reversed(lines[1:] if body.valued else []), 1):
        first, (values, strays) = line.cells[0], body.tally(line)
        # Before a full set of values, a word that recurs is a label, and one with digits is a misspelt value.
        caption = openings[first] == 1 and not any(map(str.isdigit, first))
        summary = (caption and _TOTALS.fullmatch(first)) or (
            body.labelled(line) and (caption or values + 1 < len(body.valued))
        )
        prose = not values and (strays or line.filled <= 1) and (not first or first.lower() not in MISSING)
        if summary or prose:
            footer = count
        elif not body.is_sparse(line) or count > footer + 3:
            break
    return footer
