"""Where a process's formulas are defined, and what to say when a path leaves that region."""

from collections.abc import Mapping

import numpy as np

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.formulas import Formula, Node, evaluator, quote, walk
from driftfit.core.formulas.parser import excerpt
from driftfit.core.process import Process

_PARTIAL = {"sqrt", "power", "log", "log10", "log2", "log1p", "asin", "acos", "acosh", "atanh"}
_FAR = 1e50
_SIGN_BIT = np.iinfo(np.int64).min


def no_bounds(process: Process) -> Matrix:
    return np.tile([-np.inf, np.inf], (len(process.states), 1))


def find_bounds(process: Process, start: Vector, known: Mapping[str, float]) -> Matrix:
    """Each column's interval of definition, such as [0, 1] for sqrt(x*(1 - x)), found by bisection from the start.

    An end that moves with the other columns is no bound, and is left infinite.
    """
    bounds = no_bounds(process)
    partial = [Formula(part) for part in walk(each.tree for each in process.formulas) if _is_partial(part)]
    involved = {name for formula in partial for name in formula.names}
    places = [place for place, column in enumerate(process.states) if column in involved]
    if not places:
        return bounds
    evaluate = evaluator(partial)

    def is_defined(points: Matrix) -> Mask:
        values = evaluate({**known, **{process.states[place]: points[k] for k, place in enumerate(places)}})
        return np.asarray(~np.isnan(np.broadcast_arrays(points[0], *values)).any(axis=0))

    # Two probes beside the start and off its zeros, since sqrt(x*y) says nothing about x where y = 0.
    near = start[places, None]
    probes = np.where(near == 0, [1e-9, 2e-9], near * [0.999, 0.998])
    probes = np.where(is_defined(probes), probes, near)
    moved = np.eye(len(places), dtype=bool)[:, :, None, None]
    # Axes: the column that moves, the probe, and down or up.
    inside = _ranks(np.repeat(probes[:, :, None], 2, axis=2))
    outside = _ranks(np.zeros(inside.shape) + np.array([-_FAR, _FAR]))

    def is_defined_at(ranks: Indices) -> Mask:
        return is_defined(np.where(moved, _floats(ranks), probes[:, None, :, None]))

    bounded = ~is_defined_at(outside)
    for _ in range(64 if bounded.any() else 0):
        middle = (inside >> 1) + (outside >> 1) + (inside & outside & 1)
        defined = is_defined_at(middle)
        inside, outside = np.where(defined, middle, inside), np.where(defined, outside, middle)
    ends = _floats(inside)
    ends[np.abs(ends) < 1e-100] = 0
    fixed = bounded.all(axis=1) & np.isclose(ends[:, 0], ends[:, 1], rtol=1e-12, atol=0)
    bounds[places] = np.where(fixed, ends[:, 0], bounds[places])
    # A start outside its own bounds must be reported, not moved.
    return bounds if is_defined(near)[0] else no_bounds(process)


def _is_partial(part: Node) -> bool:
    whole_power = part.operation == "power" and (part.operands[1].constant or 0.5).is_integer()
    return part.operation in _PARTIAL and not whole_power


def _ranks(values: Matrix) -> Indices:
    """Integers in the order of the floats, so that 64 halvings find an edge exactly, in any units."""
    bits = values.view(np.int64)
    return np.where(bits < 0, _SIGN_BIT - bits, bits)


def _floats(ranks: Indices) -> Matrix:
    return np.where(ranks < 0, _SIGN_BIT - ranks, ranks).view(np.float64)


def explain_failure(process: Process, point: Vector, known: Mapping[str, float]) -> tuple[bool, str]:
    """Whether the path blew up there, rather than reached a point where a formula is undefined; and a clause on it."""
    there = {**known, **dict(zip(process.states, map(np.float64, point), strict=True))}
    sizes = np.nan_to_num(np.abs(point), nan=np.inf, posinf=np.inf)
    if sizes.max() < _FAR:
        parts = walk(each.tree for each in process.formulas)
        for part, value in zip(parts, evaluator(map(Formula, parts))(there), strict=True):
            if not np.isfinite(value):
                formula = Formula(part)
                where = ", ".join(f"{quote(name)} = {there[name]:.6g}" for name in formula.names[:6])
                overflows = part.operation in ("add", "multiply", "exp", "expm1", "sinh", "cosh") and bool(where)
                return overflows, f"{excerpt(formula.rounded(6))} has no finite value{where and ' where '}{where}"
    return True, f"{quote(process.states[int(sizes.argmax())])} grows without bound"
