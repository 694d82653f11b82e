"""Exact derivatives of trees."""

from driftfit.core.formulas.parser import parse_tree
from driftfit.core.formulas.tree import ONE, ZERO, Node, add, multiply, replaced, simplified, variable, walk

_OPERANDS = (variable("u"), variable("v"))
# The derivative of each operation with respect to each operand. At a kink it is the mean of the two sides.
_RULES = {
    "negative": ["-1"],
    "reciprocal": ["-(1/u)^2"],
    # The tiny shift gives the limit at u = 0, where u^v·log(u) would be 0·∞, and is lost in rounding elsewhere.
    "power": ["v*(u + 1e-100)^(v - 1)", "u^v*log(u + 1e-100)"],
    "constant power": ["v*u^(v - 1)", "0"],
    "abs": ["sign(u)"],
    "sign": ["0"],
    "min": ["0.5*(1 - sign(u - v))", "0.5*(1 + sign(u - v))"],
    "max": ["0.5*(1 + sign(u - v))", "0.5*(1 - sign(u - v))"],
    "sqrt": ["0.5/sqrt(u)"],
    "exp": ["exp(u)"],
    "log": ["1/u"],
    "sin": ["cos(u)"],
    "cos": ["-sin(u)"],
    "tan": ["1 + tan(u)^2"],
    "asin": ["1/sqrt(1 - u^2)"],
    "acos": ["-1/sqrt(1 - u^2)"],
    "atan": ["1/(1 + u^2)"],
    "sinh": ["cosh(u)"],
    "cosh": ["sinh(u)"],
    "tanh": ["1 - tanh(u)^2"],
    "asinh": ["1/sqrt(u^2 + 1)"],
    "acosh": ["1/sqrt(u^2 - 1)"],
    "atanh": ["1/(1 - u^2)"],
    "erf": ["2/sqrt(pi)*exp(-u^2)"],
    "log10": ["1/log(10)/u"],
    "log2": ["1/log(2)/u"],
    "log1p": ["1/(1 + u)"],
    "expm1": ["exp(u)"],
}
_SLOPES = {operation: [parse_tree(rule) for rule in rules] for operation, rules in _RULES.items()}


def derivative(root: Node, name: str) -> Node:
    """Its size is in proportion to the tree's, and it is exactly `ZERO` where the name does not occur."""
    slopes: dict[Node, Node] = {}
    for part in walk([root], lambda candidate: name in candidate.names):
        terms = [
            multiply([*_outer_slope(part, position), slopes[operand]])
            for position, operand in enumerate(part.operands)
            if slopes.get(operand, ZERO) is not ZERO
        ]
        slopes[part] = add(terms) if part.operands else ONE
    result = slopes.get(root, ZERO)
    return result if result.names else simplified("add", result)


def slope_rules(operation: str) -> list[Node]:
    """The derivative of an operation by each operand, as a formula of the operands `u` and `v`."""
    return _SLOPES[operation]


def _outer_slope(part: Node, position: int) -> tuple[Node, ...]:
    """The factors of a node's derivative with respect to one of its operands."""
    if part.operation == "add":
        return ()
    if part.operation == "multiply":
        return part.operands[:position] + part.operands[position + 1 :]
    rule = "constant power" if part.operation == "power" and not part.operands[1].names else part.operation
    return (replaced(_SLOPES[rule][position], dict(zip(_OPERANDS, part.operands, strict=False))),)
