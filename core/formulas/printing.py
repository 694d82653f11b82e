"""Trees as text that parses back to the same function."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from driftfit.core.formulas.parser import quote
from driftfit.core.formulas.tree import Node, node, number, walk

_SUM, _SIGNED, _PRODUCT, _POWER, _ATOM = range(5)


class _Printed(NamedTuple):
    text: str
    binding: int

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def printed(root: Node, *, digits: int | None = None, space: str = " ") -> str:
    """Numbers are exact unless `digits` is given. `space` stands round the signs of a sum."""
    texts: dict[Node, _Printed] = {}
    for part in walk([root]):
        operands = [texts[operand] for operand in part.operands]
        match part.operation:
            case "name":
                text = _Printed(quote(part.name), _ATOM)
            case "pi":
                text = _Printed("pi", _ATOM)
            case "number":
                text = _Printed(
                    f"{part.constant:.{digits}g}" if digits else repr(part.constant).removesuffix(".0"), _ATOM
                )
            case "negative":
                text = _Printed("-" + operands[0].within(_PRODUCT), _SIGNED)
            case "reciprocal":
                text = _Printed("1/" + operands[0].within(_POWER), _PRODUCT)
            case "power":
                text = _Printed(f"{operands[0].within(_ATOM)}^{operands[1].within(_ATOM)}", _POWER)
            case "add":
                first, *rest = (operand.text for operand in operands)
                signed = (f"-{space}{term[1:]}" if term[0] == "-" else f"+{space}{term}" for term in rest)
                text = _Printed(space.join([first, *signed]), _SUM)
            case "multiply":
                first, *rest = (operand.within(_PRODUCT) for operand in operands)
                text = _Printed(first + "".join(f[1:] if f.startswith("1/") else f"*{f}" for f in rest), _PRODUCT)
            case function:
                text = _Printed(f"{function}({f',{space}'.join(operand.text for operand in operands)})", _ATOM)
        texts[part] = text
    return texts[root].text


def in_order(root: Node, order: Sequence[str]) -> Node:
    """Each product as constants, then factors by their first name in `order`, then divisors; x*x becomes x^2."""
    places = {name: place for place, name in enumerate(order) if name in root.names}

    def rank(factor: Node) -> tuple[bool, int, bool, str]:
        first = min((places.get(name, len(order)) for name in factor.names), default=-1)
        base = factor.operands[0] if factor.operation == "power" else factor
        return factor.operation == "reciprocal", first, base.operation not in ("name", "number"), printed(factor)

    done: dict[Node, Node] = {}
    for part in walk([root]):
        operands = [done[operand] for operand in part.operands]
        if part.operation == "multiply":
            counts = Counter(f for o in operands for f in (o.operands if o.operation == "multiply" else [o]))
            factors = sorted((f if n == 1 else node("power", f, number(n)) for f, n in counts.items()), key=rank)
            factors = [factor for factor in factors if factor.constant != 1] or factors
            done[part] = node("multiply", *factors) if len(factors) > 1 else factors[0]
        else:
            done[part] = node(part.operation, *operands) if operands else part
    return done[root]
