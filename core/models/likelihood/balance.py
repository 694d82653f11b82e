"""Start values, found from the sizes of the data."""

from collections.abc import Sequence

import numpy as np

from driftfit.core.arrays import Vector
from driftfit.core.formulas import Formula, Node, Values, evaluator, walk
from driftfit.core.formulas.tree import add
from driftfit.core.models.likelihood.space import Space

# Not a whole number, so that a negative base shows at once.
_EXPONENT = 0.75
_QUANTILES = (0.5, 0.15, 0.85)


def balanced_start(space: Space, sizes: Sequence[tuple[Formula, float]], data: Values) -> Vector:
    """Values at which each formula has about the given size on the data, in whatever units they are.

    The terms of a sum should be alike in size, and the argument of a function near one. In the logarithms of the
    parameters these are linear equations, solved by least squares. The user's start values are kept.
    """
    balance = _Balance(space, [formula.tree for formula, _ in sizes], data)
    for formula, size in sizes:
        if formula.tree in balance.forms:
            balance.require(balance.forms[formula.tree], _log_size(size))
    for index in np.flatnonzero(np.nan_to_num(space.given)):
        balance.require(balance.basis[index], _log_size(space.given[index]), firmly=True)
    system = np.array(balance.equations)
    start = np.exp(np.clip(np.linalg.lstsq(system[:, :-1], -system[:, -1])[0], -300, 300))
    return np.where(space.allowed, np.where(np.isnan(space.given), space.inside(start), space.given), 0.0)


def location_starts(space: Space, data: Values) -> dict[int, Vector]:
    """For each parameter that a nonlinear term sets against the data, as c in tanh(x - c): places within the data."""
    places = {name: place for place, name in enumerate(space.names) if not space.structure.linear[place]}
    found = {}
    for part in walk(formula.tree for formula in space.structure.formulas):
        if part.operation in ("add", "min", "max"):
            known = [operand for operand in part.operands if operand.names.isdisjoint(space.names)]
            others = [operand for operand in part.operands if operand not in known]
            if len(others) == 1 and add(known).names:
                negated = others[0].operation == "negative"
                name = (others[0].operands[0] if negated else others[0]).name
                if name in places:
                    values = np.nanquantile(evaluator([Formula(add(known))])(data)[0], _QUANTILES)
                    found[places[name]] = -values if negated != (part.operation == "add") else values
    return found


def _log_size(values: Vector | float) -> float:
    sizes = np.abs(values)
    typical = float(np.sum(sizes, where=np.isfinite(sizes))) / max(sizes.size, 1)
    return float(np.log(typical)) if 0 < typical < np.inf else 0.0


class _Balance:
    """A part's form is the logarithm of its size, as weights on those of the parameters and, last, a constant."""

    def __init__(self, space: Space, roots: Sequence[Node], data: Values) -> None:
        places = {name: place for place, name in enumerate(space.names)}
        parts = walk(roots, lambda part: not part.names.isdisjoint(places))
        known = list(dict.fromkeys(each for part in parts for each in part.operands if each.names.isdisjoint(places)))
        self._known = dict(zip(known, evaluator(map(Formula, known))(data), strict=True))
        self._angles = space.structure.angles
        self.basis = np.eye(len(places) + 1)
        self._constant: Vector = self.basis[-1]
        self.equations = [0 * self._constant]
        self.forms: dict[Node, Vector] = {
            part: self._constant * _log_size(values) for part, values in self._known.items()
        }
        for part in parts:
            self.forms[part] = self.basis[places[part.name]] if part.name else self._form(part)

    def require(self, form: Vector, log_size: Vector | float, firmly: bool = False) -> None:
        if form[:-1].any():
            target = log_size if isinstance(log_size, np.ndarray) else log_size * self._constant
            self.equations.append((form - target) * (100 if firmly else 1))

    def _form(self, part: Node) -> Vector:
        operands = [self.forms[operand] for operand in part.operands]
        match part.operation:
            case "multiply":
                return sum(operands[1:], operands[0])
            case "negative" | "abs":
                return operands[0]
            case "reciprocal":
                return -operands[0]
            case "sqrt":
                return operands[0] / 2
            case "power":
                self.require(operands[1], np.log(_EXPONENT), firmly=True)
                return operands[0] * (part.operands[1].constant or _EXPONENT)
            case "add" | "min" | "max" if part not in self._angles:
                return self._sum([operand for operand in part.operands if operand.constant != 0])
        for operand in operands:
            self.require(operand, 0.0)
        return 0 * self._constant

    def _sum(self, terms: Sequence[Node]) -> Vector:
        known = [term for term in terms if term in self._known]
        typical: Vector = np.mean([self.forms[term] for term in known or terms], axis=0)
        # Beside a number the rest stay smaller, or 1 - ρ² would start at zero.
        share = 0.5 if any(term.constant for term in known) else 1.0
        for term in terms:
            self.require(self.forms[term], typical + self._constant * np.log(share))
        if len(known) == 1 and known[0].names and any(term.operation == "negative" for term in terms):
            # In x - c the level cancels, and the spread is left.
            return self._constant * _log_size(self._known[known[0]] - np.mean(self._known[known[0]]))
        return typical if known else typical + self._constant * float(np.log(len(terms))) / 2
