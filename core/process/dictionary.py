"""Candidate terms that each have a coefficient, and the names of those coefficients.

Monomials stay implicit, since a network has millions of them. Only a fit lists them.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, Literal, NamedTuple, overload

from driftfit.core.errors import InputError
from driftfit.core.formulas import Formula, parse, quote
from driftfit.core.process.expansion import expand

Monomial = tuple[int, ...]
"""The places of its factors among the columns, ascending."""

_EQUATION_AND_TERM = re.compile(r"(`(?:[^`]|``)+`|[^`:]+):(.+)", re.DOTALL)


class Field(NamedTuple):
    """One coefficient that multiplies a formula in each of some equations."""

    name: str
    entries: Mapping[str, Formula]


@dataclass(frozen=True)
class Dictionary:
    """Each equation has a coefficient of its own for every monomial of the `columns` and for each of the `formulas`.

    The coefficient of the term x*z in the equation of y is called `y:x*z`.
    """

    equations: tuple[str, ...]
    columns: tuple[str, ...] = ()
    degree: int | None = None
    formulas: tuple[Formula, ...] = ()
    shared: tuple[Field, ...] = ()
    part: Literal["drift", "intensity", "log_intensity"] = "drift"
    """What the terms are added to. The equations of an intensity are types of event."""

    @property
    def monomial_count(self) -> int:
        return 0 if self.degree is None else math.comb(len(self.columns) + self.degree, self.degree)

    @cached_property
    def monomials(self) -> list[Monomial]:
        degrees = range(0 if self.degree is None else self.degree + 1)
        return [each for degree in degrees for each in combinations_with_replacement(range(len(self.columns)), degree)]

    @cached_property
    def terms(self) -> list[str]:
        """What each equation has coefficients of its own for: the monomials, then the formulas."""
        return [*map(self.monomial_text, self.monomials), *self.formulas_by_text]

    @cached_property
    def formulas_by_text(self) -> dict[str, Formula]:
        """Each once, and without those that are written just like a monomial."""
        found: dict[str, Formula] = {}
        for formula in self.formulas:
            text, monomial = formula.canonical(self.columns), self.monomial_of(formula)
            if monomial is None or text != self.monomial_text(monomial):
                found.setdefault(text, formula)
        return found

    @cached_property
    def fields(self) -> dict[str, Mapping[str, Formula]]:
        return dict(self.shared)

    def monomial_text(self, monomial: Monomial) -> str:
        powers = Counter(monomial).items()
        return "*".join(quote(self.columns[c]) + (f"^{k}" if k > 1 else "") for c, k in powers) or "1"

    def monomial_of(self, formula: Formula) -> Monomial | None:
        """The candidate that the formula multiplies out to, if any."""
        (factors, size), *others = [*expand(formula.tree).items()] or [((), 0.0)]
        return None if others or size != 1 else self.offered([factor.name for factor in factors])

    def offered(self, factors: Sequence[str]) -> Monomial | None:
        """The product of these names, if it is a candidate."""
        if self.degree is None or len(factors) > self.degree or not all(name in self._places for name in factors):
            return None
        return tuple(sorted(self._places[name] for name in factors))

    def name_of(self, spelling: str) -> str | None:
        """The name of a coefficient that is spelt in any way that means the same, such as `y: z * x` for `y:x*z`."""
        if spelling in self.fields:
            return spelling
        if (parts := split_name(spelling)) and parts[0] in self._equations and (term := self._term(parts[1])):
            return own_name(parts[0], term)
        return field_spelt(spelling, self.fields)

    def entries(self, name: str) -> Mapping[str, Formula]:
        """By equation, what a coefficient multiplies."""
        if name in self.fields:
            return self.fields[name]
        parts = split_name(name)
        assert parts is not None
        return {parts[0]: self.formulas_by_text.get(parts[1]) or parse(parts[1])}

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.columns)}

    @cached_property
    def _equations(self) -> frozenset[str]:
        return frozenset(self.equations)

    def _term(self, spelling: str) -> str | None:
        if spelling in self.formulas_by_text:
            return spelling
        try:
            formula = parse(spelling).among(self._places)
        except InputError:
            return None
        if self.formulas and (text := formula.canonical(self.columns)) in self.formulas_by_text:
            return text
        return None if (monomial := self.monomial_of(formula)) is None else self.monomial_text(monomial)


class Names(Sequence[str]):
    """A dictionary's coefficients by equation, then its shared fields, then `others`. They are made on demand."""

    def __init__(self, dictionary: Dictionary, others: Sequence[str]) -> None:
        self._dictionary, self._rest = dictionary, [*dictionary.fields, *others]
        self._own = len(dictionary.equations) * len(dictionary.terms)
        self._equation_places = {name: place for place, name in enumerate(dictionary.equations)}
        self._term_places = {text: place for place, text in enumerate(dictionary.terms)}

    def __len__(self) -> int:
        return self._own + len(self._rest)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        if index >= self._own:
            return self._rest[index - self._own]
        equation, term = divmod(index, len(self._dictionary.terms))
        return own_name(self._dictionary.equations[equation], self._dictionary.terms[term])

    def index(self, value: Any, start: int = 0, stop: int = 0) -> int:
        """Of any spelling that the dictionary knows."""
        name = value if value in self._rest else self._dictionary.name_of(value)
        if name in self._rest:
            return self._own + self._rest.index(name)
        if not (parts := name and split_name(name)):
            raise ValueError(value)
        return self._equation_places[parts[0]] * len(self._term_places) + self._term_places[parts[1]]


def own_name(equation: str, term: str) -> str:
    return f"{quote(equation)}:{term}"


def split_name(name: str) -> tuple[str, str] | None:
    """The equation and the term of a name such as `y:x*z`."""
    parts = _EQUATION_AND_TERM.fullmatch(name)
    return (unquote(parts[1]), parts[2].strip()) if parts else None


def required_parts(name: str) -> tuple[str, str]:
    """The same, of a name in a simulation's `values`."""
    if not (parts := split_name(name)):
        raise InputError(f"{name!r} in `values` is not a coefficient of the model. Names look like 'y:x' and 'y:1'.")
    return parts


def unquote(name: str) -> str:
    name = name.strip()
    return name[1:-1].replace("``", "`") if len(name) > 2 and name[0] == name[-1] == "`" else name


def field_name(typed: str | Mapping[str, str]) -> str:
    """A shared field is named as it was typed."""
    if isinstance(typed, str):
        return typed
    return "{" + ", ".join(f"{quote(column)}: {text}" for column, text in typed.items()) + "}"


def field_spelt(spelling: str, names: Sequence[str] | Mapping[str, object]) -> str | None:
    """The field that differs from this spelling in blanks and braces at most."""
    wanted = _bare(spelling)
    return next((name for name in names if _bare(name) == wanted), None)


def _bare(name: str) -> str:
    return re.sub(r"(`[^`]*`)|[\s{}]", r"\1", name)
