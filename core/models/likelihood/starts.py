"""Start values, found from the sizes of the data."""

from collections.abc import Iterator, Sequence

import numpy as np

from driftfit.core.arrays import Mask, Vector
from driftfit.core.formulas import Formula, Node, Values, evaluator, walk
from driftfit.core.models.likelihood.newton import minimize
from driftfit.core.models.likelihood.objective import Likelihood
from driftfit.core.models.likelihood.space import Space

# Not a whole number, so that a negative base shows at once.
_EXPONENT = 0.75
_FACTORS = (4.0, 0.25, 16.0, -1.0)
_MOST_VARIED_ALONE = 4
_RANDOM_TRIES = 200
_ROUGH = 0.3


def balanced_start(space: Space, sizes: Sequence[tuple[Formula, float]], data: Values) -> Vector:
    """Values at which each formula has about the given size on the data, in whatever units they are.

    The terms of a sum should be alike in size, and the argument of a function near one. In the logarithms of the
    parameters these are linear equations, solved by least squares. The user's start values are kept.
    """
    count, places = len(space.names), {name: place for place, name in enumerate(space.names)}
    parts = walk([formula.tree for formula, _ in sizes], lambda part: not part.names.isdisjoint(places))
    known = list(dict.fromkeys(each for part in parts for each in part.operands if each.names.isdisjoint(places)))
    # The logarithm of a part's size is linear in those of the parameters; the last entry is the constant.
    basis = np.eye(count + 1)
    forms: dict[Node, Vector] = {}
    for part, values in zip(known, evaluator(map(Formula, known))(data), strict=True):
        forms[part] = basis[count] * _log_size(values)
    equations = [np.zeros(count + 1)]
    for part in parts:
        forms[part] = basis[places[part.name]] if part.name else _form(part, forms, basis[count], equations)
    equations += [forms[f.tree] - basis[count] * _log_size(size) for f, size in sizes if f.tree in forms]
    for index in np.flatnonzero(np.nan_to_num(space.given)):
        equations.append(100 * (basis[index] - basis[count] * _log_size(space.given[index])))
    system = np.array(equations)
    start = np.exp(np.clip(np.linalg.lstsq(system[:, :count], -system[:, count])[0], -300, 300))
    return np.where(space.allowed, np.where(np.isnan(space.given), _inside(start, space), space.given), 0.0)


def _log_size(values: Vector | float) -> float:
    sizes = np.abs(values)
    typical = float(np.sum(sizes, where=np.isfinite(sizes))) / max(sizes.size, 1)
    return float(np.log(typical)) if 0 < typical < np.inf else 0.0


def _form(part: Node, forms: dict[Node, Vector], constant: Vector, equations: list[Vector]) -> Vector:
    """The form of one operation's size. What it asks of its operands is added to `equations`, as forms equal to 0."""
    operands = [forms[operand] for operand in part.operands]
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
            equations.append(100 * (operands[1] - constant * np.log(_EXPONENT)) * operands[1][:-1].any())
            return operands[0] * (part.operands[1].constant or _EXPONENT)
        case "add" | "min" | "max":
            sized = [form for form, operand in zip(operands, part.operands, strict=True) if operand.constant != 0]
            fixed = [form for form in sized if not form[:-1].any()]
            typical: Vector = np.mean(fixed or sized, axis=0)
            # Beside a number the rest stay smaller, or 1 - ρ² would start at zero.
            share = 0.5 if any(operand.constant for operand in part.operands) else 1.0
            equations += [form - typical - constant * np.log(share) for form in sized]
            return typical if fixed else typical + constant * np.log(len(sized)) / 2
    equations.append(operands[0])
    return 0 * constant


def _inside(theta: Vector, space: Space) -> Vector:
    """Values outside the bounds are mirrored if that will do, else moved a little way inside the nearer bound."""
    theta = np.where((space.clip(theta) != theta) & (space.clip(-theta) == -theta), -theta, theta)
    margin = np.minimum((space.upper - space.lower) / 4, np.abs(space.clip(theta)) / 2)
    return np.where(
        theta <= space.lower, space.lower + margin, np.where(theta >= space.upper, space.upper - margin, theta)
    )


def ranked_starts(likelihood: Likelihood, space: Space, start: Vector, varied: Mask) -> list[Vector]:
    """Starts near `start`, best first; none if the likelihood is undefined wherever it was tried.

    The `varied` parameters, in which the loss may have several minima, are set to several sizes, and for each the
    plain parameters are roughly fitted. A user's start value is not varied.
    """
    defined = next((each for each in _repairs(start, space) if _is_defined(likelihood, each)), None)
    if defined is None:
        return []
    plain = space.allowed & ~varied & ~space.structure.dependants
    if (plain == space.allowed).all():
        return [defined]
    varied = varied & space.allowed & np.isnan(space.given)
    groups = [varied] if varied.any() else []
    if 1 < varied.sum() <= _MOST_VARIED_ALONE:
        groups += list(np.eye(len(start), dtype=bool)[varied])
    first = minimize(likelihood, defined, plain, space, _ROUGH, 12)
    fits = [(first.expansion.value - 1, first.theta)]
    for group in groups:
        for factor in _FACTORS:
            moved = np.where(group, _inside(defined * factor, space), first.theta)
            if (moved != first.theta).any():
                fit = minimize(likelihood, moved, plain, space, _ROUGH, 6)
                fits += [] if fit.outcome == "undefined" else [(fit.expansion.value + (factor < 0), fit.theta)]
    return [theta for _, theta in sorted(fits, key=lambda fit: fit[0])] + [defined]


def _is_defined(likelihood: Likelihood, theta: Vector) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.isfinite(likelihood.value(theta))) and likelihood.expand(theta, False).is_finite


def _repairs(start: Vector, space: Space) -> Iterator[Vector]:
    """The start, and then ever wilder changes to it, in a fixed order."""
    yield start
    movable = space.allowed & np.isnan(space.given)
    yield np.where(movable, _inside(start / 2, space), start)
    random = np.random.default_rng(0)
    for attempt in range(_RANDOM_TRIES if movable.any() else 0):
        factors = np.exp(random.normal(0, 1 + attempt / 40, len(start)))
        signs = np.where(random.random(len(start)) < attempt / _RANDOM_TRIES / 2, -1, 1)
        yield np.where(movable, _inside(start * factors * signs, space), start)
