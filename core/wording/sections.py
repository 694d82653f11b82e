"""What is said of a result, before it is laid out as text or as HTML. Every string here is plain text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Line:
    text: str
    style: Literal["prose", "formula", "point", "warning"] = "prose"
    label: str = ""


@dataclass(frozen=True)
class Grid:
    """A name and some figures in each row. A last column with no heading holds remarks."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    omitted: int = 0
    """The number of further rows."""


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Line | Grid]
    is_aside: bool = False
    """Folded, where that can be done."""


def facts(pairs: Sequence[tuple[str, str]]) -> list[Line]:
    return [Line(text, label=label) for label, text in pairs]


def filled(*sections: Section) -> list[Section]:
    return [section for section in sections if section.parts]
