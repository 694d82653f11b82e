"""Formulas as straight lines of NumPy calls, with shared parts computed once."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np

from driftfit.core.arrays import Indices
from driftfit.core.errors import InputError
from driftfit.core.formulas.formula import Formula
from driftfit.core.formulas.parser import excerpt, quote
from driftfit.core.formulas.printing import printed
from driftfit.core.formulas.tree import OPERATIONS, Node, walk

Values = Mapping[str, Any]
"""A float or an array of floats for each name. Arrays must broadcast together."""
Evaluator = Callable[[Values], list[Any]]

_LONGEST_MULTIPLIED_POWER = 16


def evaluator(formulas: Iterable[Formula]) -> Evaluator:
    """A thread-safe function that gives each formula's value, with NaN or ∞ and no warning where it is undefined.

    A formula without an array in it gives a scalar. Answers may share memory with the inputs and with each other.
    """
    return _program(tuple(formula.tree for formula in formulas))


@lru_cache(maxsize=512)
def _program(roots: tuple[Node, ...]) -> Evaluator:
    parts = walk(roots)
    slots = {part: slot for slot, part in enumerate(parts)}
    initial: list[Any] = [None if part.constant is None else np.float64(part.constant) for part in parts]
    inputs = [(slots[part], part.name) for part in parts if part.name]
    outputs = [slots[root] for root in roots]

    calls: list[tuple[Callable[..., Any], int, int | None, int]] = []
    finished: set[Node] = set()
    for root in roots:
        _schedule(root, slots, finished, calls)
    # Each array is released after its last use, so memory follows a formula's depth and not its length.
    needed, steps = set[int | None]([*outputs, None]), []
    for function, first, second, target in reversed(calls):
        released = [slot for slot in {first, second} - needed - {target} if slot is not None]
        needed.update((first, second))
        steps.append((function, first, second, target, released))
    steps.reverse()

    def evaluate(values: Values) -> list[Any]:
        memory = initial.copy()
        for slot, name in inputs:
            memory[slot] = values[name]
        with np.errstate(all="ignore"):
            for function, first, second, target, released in steps:
                memory[target] = function(memory[first]) if second is None else function(memory[first], memory[second])
                for slot in released:
                    memory[slot] = None
        return [memory[slot] for slot in outputs]

    return evaluate


def _schedule(
    root: Node,
    slots: dict[Node, int],
    finished: set[Node],
    calls: list[tuple[Callable[..., Any], int, int | None, int]],
) -> None:
    """Appends the calls (function, operand, operand, answer) for one tree. A sum takes in each term as it is made."""
    stack = [(root, 0)]
    while stack:
        part, ready = stack.pop()
        if part in finished or not part.operands or not part.names:
            continue
        function, target, first = OPERATIONS[part.operation], slots[part], slots[part.operands[0]]
        exponent = part.operands[1].constant if part.operation == "power" else None
        if ready == 2 and exponent is not None and exponent.is_integer() and 0 < exponent <= _LONGEST_MULTIPLIED_POWER:
            calls.append((partial(_whole_power, int(exponent)), first, None, target))
        elif ready >= 2:
            calls.append((function, first if ready == 2 else target, slots[part.operands[ready - 1]], target))
        elif ready == len(part.operands):
            calls.append((function, first, None, target))
        if ready < len(part.operands):
            stack += [(part, ready + 1), (part.operands[ready], 0)]
        else:
            finished.add(part)


def _whole_power(exponent: int, base: Any) -> Any:
    """By squaring, which is many times faster than `np.power`."""
    if exponent == 1:
        return base
    square = np.square(_whole_power(exponent // 2, base))
    return square * base if exponent % 2 else square


def require_defined(formula: Formula, values: Values, source_row: Indices) -> None:
    """Raises InputError, naming the formula, the first row at which it is not finite, and the part at fault."""
    undefined = ~np.isfinite(np.broadcast_to(evaluator([formula])(values)[0], source_row.shape))
    if not undefined.any():
        return
    position = int(undefined.argmax())
    there = {name: float(np.broadcast_to(values[name], source_row.shape)[position]) for name in formula.names}
    parts = walk([formula.tree])
    culprit = parts[int(np.isfinite(evaluator(map(Formula, parts))(there)).argmin())]
    where = ", ".join(f"{quote(name)} = {there[name]:.6g}" for name in Formula(culprit).names[:6])
    raise InputError(
        f"The formula {excerpt(formula.text)} is undefined at row {source_row[position]}: "
        f"{excerpt(printed(culprit))} has no finite value{' where ' if where else ''}{where}. "
        "Correct or remove such rows, or write the formula so that it is defined there, with abs or max for example."
    )
