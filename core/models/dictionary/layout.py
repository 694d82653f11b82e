"""Which coefficient multiplies which term in which equation."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

import numpy as np

from driftfit.core.arrays import Indices, Vector
from driftfit.core.errors import InputError, LimitError
from driftfit.core.formulas import parse, quote
from driftfit.core.models.dictionary.terms import Terms

MOST_JOINT_COEFFICIENTS = 3000


class Names(Sequence[str]):
    """Coefficient names, made on demand, since a network can have a million. Shared fields come last."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._states = [quote(state) for state in terms.states]
        self._shared = list(terms.fields)
        self._own = len(self._states) * terms.common
        self._equation_of = {state: place for place, state in enumerate(self._states)}
        self._row_of = {text: row for row, text in enumerate(terms.texts[: terms.common])}

    def __len__(self) -> int:
        return self._own + len(self._shared)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        if index >= self._own:
            return self._shared[index - self._own]
        equation, row = divmod(index, self._terms.common)
        return f"{self._states[equation]}:{self._terms.texts[row]}"

    def index(self, value: Any, start: int = 0, stop: int = 0) -> int:
        """A term may be spelt in any way that means the same, such as `z * x` for `x*z`."""
        if value in self._shared:
            return self._own + self._shared.index(value)
        cut = value.find(":", value.find("`:") if value.startswith("`") else 0)
        state, term = value[:cut], value[cut + 1 :]
        if term not in self._row_of:
            with suppress(InputError):
                term = parse(term).among(self._terms.columns).canonical(self._terms.columns)
        if cut < 0 or state not in self._equation_of or term not in self._row_of:
            raise ValueError(value)
        return self._equation_of[state] * self._terms.common + self._row_of[term]


@dataclass(frozen=True)
class Equation:
    """The candidates of one equation: their rows in the bank, and their coefficients. Both ascend."""

    rows: Indices
    indices: Indices

    def positions_of(self, indices: Indices) -> Indices:
        """Where it has any of these coefficients, which ascend."""
        places = np.minimum(np.searchsorted(self.indices, indices), len(self.indices) - 1)
        return places[self.indices[places] == indices] if len(self.indices) else self.indices


@dataclass(frozen=True)
class Panel:
    """Equations with the same terms, which therefore share their Gram matrices."""

    rows: Indices
    equations: range


class Layout:
    """Without shared fields there is one panel, and each equation is a block of the loss. With them, the reverse."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.names = Names(terms)
        self.is_joint = bool(terms.fields)
        count, common = len(terms.states), np.arange(terms.common)
        if self.is_joint and len(self.names) > MOST_JOINT_COEFFICIENTS:
            raise LimitError(
                f"Shared fields tie all {len(self.names):,} coefficients together; the limit is"
                f" {MOST_JOINT_COEFFICIENTS:,}. Set `polynomial` to null, or do without `shared`."
            )
        self.equations = []
        for state in range(count):
            fields = [(place, rows[state]) for place, rows in enumerate(terms.fields.values()) if state in rows]
            places, rows = np.array(fields, np.int64).reshape(-1, 2).T
            indices = np.concatenate([state * terms.common + common, count * terms.common + places])
            self.equations.append(Equation(np.concatenate([common, rows]) if fields else common, indices))
        singles = [range(state, state + 1) for state in range(count)]
        self.blocks = [range(count)] if self.is_joint else singles
        self.panels = [
            Panel(self.equations[group[0]].rows, group) for group in (singles if self.is_joint else [range(count)])
        ]
        self.offset_rows = np.array([terms.offset.get(state, -1) for state in range(count)], np.int64)
        self.constants = np.arange(count) * terms.common if terms.monomials else np.zeros(0, np.int64)

    @cached_property
    def own_terms(self) -> list[int]:
        """For each equation, the coefficient of its own state, where the dictionary has monomials."""
        has_states = len(self.terms.monomials) > 1
        return [constant + 1 + state for state, constant in enumerate(self.constants.tolist()) if has_states]

    def panel_of(self, state: int) -> int:
        return state if self.is_joint else 0

    def drift(self, state: int, theta: Vector) -> tuple[Indices, Vector]:
        """The rows of the bank in this equation's drift, the offset's included, and their multipliers."""
        equation, offset = self.equations[state], self.offset_rows[state]
        used = np.flatnonzero(theta[equation.indices])
        rows, values = equation.rows[used], theta[equation.indices[used]]
        return (rows, values) if offset < 0 else (np.append(rows, offset), np.append(values, 1.0))
