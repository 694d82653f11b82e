"""A parsed formula, and what can be made from it."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from driftfit.core.formulas.derivatives import derivative
from driftfit.core.formulas.parser import parse_tree
from driftfit.core.formulas.printing import in_order, printed
from driftfit.core.formulas.tree import PI, Node, number, replaced, variable, walk


@dataclass(frozen=True, repr=False)
class Formula:
    """A function of named values. It is defined exactly where its text is: nothing cancels."""

    tree: Node
    typed: str | None = None
    """The text that it was parsed from; None for one that was derived."""

    def __repr__(self) -> str:
        return f"parse({self.text!r})"

    @cached_property
    def text(self) -> str:
        return printed(self.tree) if self.typed is None else self.typed

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The free names in order of appearance, without backticks."""
        return tuple(part.name for part in walk([self.tree]) if part.name)

    @property
    def constant(self) -> float | None:
        """Its value, where it holds no name."""
        return self.tree.constant

    def derivative(self, name: str) -> "Formula":
        return Formula(derivative(self.tree, name))

    def substitute(self, values: Mapping[str, "str | float | Formula"]) -> "Formula":
        """Exchanges names for other names, numbers or formulas, all at once. A term multiplied by zero is removed."""
        replacements = {variable(name): _as_tree(values[name]) for name in self.names if name in values}
        return Formula(replaced(self.tree, replacements)) if replacements else self

    def among(self, columns: Container[str]) -> "Formula":
        """The formula as read beside these columns: one that is called `pi` hides the number."""
        return Formula(replaced(self.tree, {PI: variable("pi")}), self.typed) if "pi" in columns else self

    def canonical(self, order: Sequence[str]) -> str:
        """Text with `^`, no spaces, and each product's factors in the order of these columns."""
        return printed(in_order(self.tree, order), space="")

    def rounded(self, digits: int = 4) -> str:
        """Text for people to read, with this many significant digits."""
        return printed(self.tree, digits=digits)


@lru_cache(maxsize=2048)
def parse(text: str) -> Formula:
    """Raises InputError, naming the place, for text outside the language, and LimitError past its limits."""
    return Formula(parse_tree(text), text)


def _as_tree(value: str | float | Formula) -> Node:
    if isinstance(value, Formula):
        return value.tree
    return variable(value) if isinstance(value, str) else number(value)
