"""Formulas multiplied out, so that two ways of writing one drift can be compared."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
from scipy import sparse

from driftfit.core.formulas import Formula, Node, walk
from driftfit.core.formulas.printing import in_order

Factors = tuple[Node, ...]
"""Those of a product: names, or parts that cannot be multiplied out. The empty one is the constant."""
Expansion = dict[Factors, float]

_MOST_PRODUCTS = 10_000


def expand(root: Node) -> Expansion:
    done: dict[Node, Expansion] = {}
    for part in walk([root]):
        operands = [done[operand] for operand in part.operands]
        exponent = part.operands[1].constant if part.operation == "power" else None
        found: Expansion | None = None
        if part.constant is not None:
            found = {(): part.constant}
        elif part.operation == "add":
            found = defaultdict(float)
            for product, value in (term for operand in operands for term in operand.items()):
                found[product] += value
        elif part.operation == "negative":
            found = {product: -value for product, value in operands[0].items()}
        elif part.operation == "multiply":
            found = _product(operands)
        elif exponent in range(1, 21):
            found = _product(operands[:1] * int(exponent or 0))
        done[part] = {(part if part.name else in_order(part, sorted(part.names)),): 1.0} if found is None else found
    return {product: value for product, value in done[root].items() if value}


def affine_rows(formulas: Sequence[Formula], names: Sequence[str]) -> tuple[sparse.csr_array, list[int]]:
    """The slope of each formula by each name, and last its constant; and the places of those that are not affine."""
    places, entries, others = {name: place for place, name in enumerate(names)}, [], []
    for row, formula in enumerate(formulas):
        terms = expand(formula.tree)
        if all(len(each) < 2 and (not each or each[0].name in places) for each in terms):
            entries += [(value, row, places[each[0].name] if each else len(names)) for each, value in terms.items()]
        else:
            others.append(row)
    values, *at = np.reshape(entries, (-1, 3)).T
    return sparse.csr_array((values, np.array(at, np.int64)), (len(formulas), len(names) + 1)), others


def is_curved(drift: Sequence[Formula], states: Collection[str]) -> bool:
    """Whether any of its slopes by the states depends on a state."""
    slopes = (each.derivative(name) for each in drift for name in each.tree.names.intersection(states))
    return any(each.tree.names.intersection(states) for each in slopes)


def _product(factors: list[Expansion]) -> Expansion | None:
    result = factors[0]
    for right in factors[1:]:
        if len(result) * len(right) > _MOST_PRODUCTS:
            return None
        left, result = result, defaultdict(float)
        for first, u in left.items():
            for second, v in right.items():
                result[tuple(sorted(first + second, key=lambda factor: factor.name or Formula(factor).text))] += u * v
    return result
