"""A parsed formula, and what can be made from it."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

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

    @cached_property
    def expression(self) -> Any:
        """The same tree in sympy, unevaluated, with plain symbols."""
        import sympy

        done: dict[Node, Any] = {}
        for part in walk([self.tree]):
            operands = [done[operand] for operand in part.operands]
            special = {"add": "Add", "multiply": "Mul", "power": "Pow", "abs": "Abs", "min": "Min", "max": "Max"}
            if part.constant is not None:
                whole = part.constant.is_integer() and abs(part.constant) <= 100
                done[part] = sympy.Integer(int(part.constant)) if whole else sympy.Float(part.constant, 17)
            elif part.name:
                done[part] = sympy.Symbol(part.name)
            elif part.operation == "negative":
                done[part] = sympy.Mul(-1, *operands, evaluate=False)
            elif part.operation == "reciprocal":
                done[part] = sympy.Pow(*operands, -1, evaluate=False)
            elif part.operation in ("log10", "log2"):
                done[part] = sympy.log(*operands, evaluate=False) / sympy.log(float(part.operation[3:]))
            elif part.operation == "log1p":
                done[part] = sympy.log(operands[0] + 1, evaluate=False)
            elif part.operation == "expm1":
                done[part] = sympy.exp(*operands, evaluate=False) - 1
            else:
                done[part] = getattr(sympy, special.get(part.operation, part.operation))(*operands, evaluate=False)
        return done[self.tree]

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
