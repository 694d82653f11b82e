"""Expression trees. Equal subtrees are one object, so each is differentiated and evaluated once."""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from scipy import special

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "sign": np.sign,
    "min": np.minimum,
    "max": np.maximum,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "erf": special.erf,
    "log10": np.log10,
    "log2": np.log2,
    "log1p": np.log1p,
    "expm1": np.expm1,
}
OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "multiply": np.multiply,
    "negative": np.negative,
    "reciprocal": lambda x: np.divide(1.0, x),
    "power": np.power,
    **FUNCTIONS,
}


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """A leaf (`number`, `pi`, `name`) or one of `OPERATIONS`. `add` and `multiply` take two or more operands."""

    operation: str
    operands: tuple["Node", ...]
    name: str
    constant: float | None
    """Its value, where it holds no name."""
    names: frozenset[str]

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared, (self.operation, self.operands, self.name, None if self.operands else self.constant)


_nodes: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()
_lock = threading.Lock()


def _shared(operation: str, operands: tuple[Node, ...] = (), name: str = "", constant: float | None = None) -> Node:
    key = (operation, operands, name, constant)
    with _lock:
        if (found := _nodes.get(key)) is None:
            names = frozenset([name] if name else []).union(*(operand.names for operand in operands))
            if operands and not names:
                function = OPERATIONS[operation]
                values: list[Any] = [operand.constant for operand in operands]
                with np.errstate(all="ignore"):
                    constant = float(reduce(function, values) if len(values) > 1 else function(*values))
            found = _nodes[key] = Node(operation, operands, name, constant, names)
        return found


def node(operation: str, *operands: Node) -> Node:
    """The operation just as given, with nothing simplified."""
    return _shared(operation, operands)


def variable(name: str) -> Node:
    return _shared("name", name=name)


def number(value: float) -> Node:
    """Literals are never negative, so that a sign has one form in a tree."""
    literal = _shared("number", constant=abs(float(value)))
    return node("negative", literal) if value < 0 else literal


ZERO, ONE, PI = number(0), number(1), _shared("pi", constant=math.pi)


def walk(roots: Iterable[Node], enter: Callable[[Node], object] = bool) -> list[Node]:
    """Each distinct node once, operands first and from the left. It stays out of nodes that `enter` rejects."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        current, finished = stack.pop()
        if finished:
            order.append(current)
        elif current not in seen and enter(current):
            seen.add(current)
            stack.append((current, True))
            stack.extend((operand, False) for operand in reversed(current.operands))
    return order


def negative(operand: Node) -> Node:
    if operand is ZERO:
        return ZERO
    return operand.operands[0] if operand.operation == "negative" else node("negative", operand)


def add(terms: Sequence[Node]) -> Node:
    """The sum, less its zeros."""
    kept = [term for term in terms if term.constant != 0]
    return node("add", *kept) if len(kept) > 1 else kept[0] if kept else ZERO


def multiply(factors: Sequence[Node]) -> Node:
    """The product, with its signs and literals gathered in front. A zero removes it."""
    coefficient, kept = 1.0, []
    for factor in factors:
        if factor.operation == "negative":
            coefficient, factor = -coefficient, factor.operands[0]
        if factor.operation == "number" and factor.constant is not None:
            # Even one that is undefined: b·log(c·x) has no value where both b and c were left out.
            coefficient = coefficient * factor.constant if coefficient and factor.constant else 0.0
        else:
            kept.append(factor)
    if coefficient == 0 or not kept:
        return number(coefficient)
    if abs(coefficient) != 1:
        kept.insert(0, number(abs(coefficient)))
    product = node("multiply", *kept) if len(kept) > 1 else kept[0]
    return negative(product) if coefficient < 0 else product


def simplified(operation: str, *operands: Node) -> Node:
    """The operation with constants worked out and zeros and ones removed. Names never cancel: x/x stays undefined."""
    if operation == "add":
        result = add(operands)
    elif operation == "multiply":
        result = multiply(operands)
    elif operation == "negative":
        result = negative(*operands)
    elif operation == "power" and operands[1].constant in (0, 1):
        result = operands[0] if operands[1].constant else ONE
    else:
        result = node(operation, *operands)
    # A division by a literal stays one, for x/3 reads better than 0.333…*x.
    if result.constant is None or (operation == "reciprocal" and math.isfinite(result.constant)):
        return result
    return number(result.constant)


def replaced(root: Node, replacements: dict[Node, Node]) -> Node:
    """The tree with some subtrees exchanged, all at once, and simplified where that changed it."""
    done = dict(replacements)
    for current in walk([root], lambda candidate: candidate not in replacements):
        operands = tuple(done[operand] for operand in current.operands)
        done[current] = current if operands == current.operands else simplified(current.operation, *operands)
    return done[root]
