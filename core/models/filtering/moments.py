"""How the mean and the covariance of the state start, move between rows, and take in a cell, recorded on a tape.

Between rows the state is taken as normal: m' = E f and P' = FP + PFᵀ + E σσᵀ, where F is the derivative of E f by m.
Each expectation has its second-order term, so it is exact for a cubic.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from operator import or_

import numpy as np

from driftfit.core.arrays import Indices, Mask, Vector
from driftfit.core.formulas import Node
from driftfit.core.formulas import tree as trees
from driftfit.core.models.filtering.state_space import StateSpace
from driftfit.core.models.filtering.sweep import Places
from driftfit.core.models.filtering.tape import MINUS, ONE, ZERO, Code, Tape
from driftfit.core.process import TIME, NoiseTerm

# The tape's flags. Each state's mean has one of its own after these.
_COVARIANCE, _DATA = 1, 2
_ANY, _MEAN = -1, ~_COVARIANCE

Table = list[list[int]]


@dataclass(frozen=True)
class Recording:
    code: Code
    memory: Vector
    places: Places
    parameters: Indices
    """The address of each parameter that has a lane."""
    linear: Indices | None
    """For dX = (AX + c) dt + σ dW with constant coefficients: the addresses of the rows of [A c σσᵀ]."""
    is_normal: bool
    """Whether the state truly stays so."""


def recorded(system: StateSpace, lanes: Indices, vanishing: Mask, moving_tested: Sequence[str] = ()) -> Recording:
    """For the parameters with `lanes`; all others are zero. The `vanishing` are zero too, but have derivatives.

    Each input in `moving_tested` gets one more lane, for a share of its change that is added within the step.
    """
    return _Recorder(system, lanes, vanishing, moving_tested).finish()


class _Recorder:
    def __init__(self, system: StateSpace, lanes: Indices, vanishing: Mask, moving_tested: Sequence[str]) -> None:
        process, self.system, self.lanes = system.process, system, lanes.tolist()
        self.tape = tape = Tape(len(lanes) + len(moving_tested))
        self.size = size = len(process.states)
        self.triangle = [(i, j) for i in range(size) for j in range(i + 1)]
        self.means = [tape.variable(4 << i) for i in range(size)]
        self.covariance = self._symmetric([tape.variable(_COVARIANCE) for _ in self.triangle])
        self.spare = [tape.variable(_COVARIANCE) for _ in range(2 * (size + len(self.triangle)))]
        self.time, *inputs = [tape.variable(_DATA, False) for _ in range(1 + 2 * len(process.inputs))]
        self.cell = tape.variable(_DATA, False)
        self.parameters = [tape.parameter(lane, bool(vanishing[index])) for lane, index in enumerate(self.lanes)]
        self.names = dict.fromkeys(system.written, ZERO) | {TIME: self.time}
        for index, address in zip(self.lanes, self.parameters, strict=True):
            if index >= system.terms:
                self.names[system.written[index - system.terms]] = address
        self.names |= zip(process.inputs, inputs, strict=False)
        for name in moving_tested:
            self.parameters.append(tape.parameter(len(self.parameters), True))
            change = inputs[len(process.inputs) + process.inputs.index(name)]
            self.names[name] = tape.sum([(ONE, self.names[name]), (self.parameters[-1], change)])
        self.names |= zip(process.states, self.means, strict=True)

    def finish(self) -> Recording:
        tape, system, size = self.tape, self.system, self.size
        plain = self._drift(self.names)
        drift, noise = self._expected(plain), self._symmetric(self._expected(self._noise()))
        for i, added in enumerate(tape.formulas([each.tree for each in system.forgetting], self.names)):
            noise[i][i] = tape.sum([(ONE, noise[i][i]), (ONE, added)])
        jacobian = self._jacobian(drift)
        flow = [
            tape.sum([*self._row(jacobian[i], j), *self._row(jacobian[j], i), (ONE, noise[i][j])])
            for i, j in self.triangle
        ]
        variances = tape.formulas([each.tree for each in system.first_variances], self.names)
        start = tape.formulas([each.tree for each in system.first_means], self.names)
        start += [variances[i] if i == j else ZERO for i, j in self.triangle]
        updates, gains = zip(*map(self._update, range(len(system.process.observed))), strict=True)

        varying = reduce(or_, (tape.flags[each] for each in chain(*jacobian, *noise, *gains)))
        is_linear = not varying and not any(tape.flags[each] & _DATA for each in plain)
        table, transition, coefficients = len(tape.memory), range(0), range(0)
        if is_linear:
            transition = self._transition()
            constants = self._drift(self.names | dict.fromkeys(system.process.states, ZERO))
            coefficients = tape.outputs([a for i in range(size) for a in (*jacobian[i], constants[i], *noise[i])])
        programs = [(tape.outputs(start), _ANY), (tape.outputs(drift + flow), _ANY)]
        programs += [(outputs, flags) for outputs in (transition, *updates) for flags in (_ANY, _MEAN)]
        code = tape.code([*programs, (coefficients, 0)])
        loops = [(i, jacobian[i][j], jacobian[j][i]) for i in range(size) for j in range(size)]
        places = Places(
            size,
            self.means[0],
            self.spare[0],
            self.time,
            self.cell,
            table,
            np.array([0, *(outputs.start for outputs, _ in programs)], np.int64),
            np.array([each for each in loops if all(each[1:])], np.int64).reshape(-1, 3),
        )
        linear = np.array(coefficients).reshape(size, -1) if is_linear else None
        parameters = np.array(self.parameters, np.int64)
        return Recording(code, np.array(tape.memory), places, parameters, linear, not varying & ~_DATA)

    def _drift(self, names: Mapping[str, int]) -> list[int]:
        tape, process = self.tape, self.system.process
        pairs = [[(ONE, own)] for own in tape.formulas([each.tree for each in process.drift], names)]
        terms = [
            (address, *term)
            for index, address in zip(self.lanes, self.parameters, strict=False)
            for term in self.system.terms_of(index)
        ]
        values = tape.formulas([tree for _, _, tree in terms], names)
        for (address, state, _), value in zip(terms, values, strict=True):
            pairs[state].append((address, value))
        return [*map(tape.sum, pairs)]

    def _noise(self) -> list[int]:
        """σσᵀ. What all the terms of a row share is multiplied once, and a root times itself is its operand."""
        tape, translate = self.tape, partial(self.tape.formulas, names=self.names)
        common, rests = zip(*map(_factored, self.system.process.noise), strict=True)
        rows = [dict(zip(rest, translate([*rest.values()]), strict=True)) for rest in rests]
        return [
            tape.product(
                *translate([_product(common[i], common[j])]),
                tape.sum((entry, rows[j].get(source, ZERO)) for source, entry in rows[i].items()),
            )
            for i, j in self.triangle
        ]

    def _update(self, column: int) -> tuple[range, list[int]]:
        """The program's outputs, and all that must be constant if the gain is to settle."""
        tape, covariance = self.tape, self.covariance
        formulas = [self.system.process.observed[column].formula.tree, self.system.errors[column].tree]
        expected, error = self._expected(tape.formulas(formulas, self.names))
        (slopes,) = self._jacobian([expected])
        shared = [tape.sum(self._row(slopes, i)) for i in range(self.size)]
        # A curved formula adds half the trace of (HP)², or an exact cell would seem to fix a state that it misses.
        bends = [[tape.sum(self._row(row, i)) for i in range(self.size)] for row in self._jacobian(slopes)]
        curved = tape.sum((bends[i][j], bends[j][i]) for i in range(self.size) for j in range(self.size))
        variance = tape.sum([*zip(slopes, shared, strict=True), (ONE, error), (tape.number(0.5), curved)])
        innovation = tape.sum([(ONE, self.cell), (MINUS, expected)])
        precision = tape.function("reciprocal", variance)
        gains = [tape.sum([(each, precision)]) for each in shared]
        means = [tape.sum([(ONE, mean), (gain, innovation)]) for mean, gain in zip(self.means, gains, strict=True)]
        # For a state that is seen directly the subtraction has a closed form, which loses no digits.
        seen = self.means.index(expected) if expected in self.means else None
        rest = [
            tape.product(gains[i + j - seen], error)
            if seen is not None and seen in (i, j)
            else tape.sum([(ONE, covariance[i][j]), (gains[i], tape.sum([(MINUS, shared[j])]))])
            for i, j in self.triangle
        ]
        return tape.outputs([*means, *rest, innovation, variance]), [*slopes, error]

    def _transition(self) -> range:
        """m ← Φm + c and P ← ΦPΦᵀ + Q, with the rows of [Φ c] and then Q's triangle in variables."""
        tape, size = self.tape, self.size
        rows = [[tape.variable(_COVARIANCE) for _ in range(size + 1)] for _ in range(size)]
        added = [tape.variable(_COVARIANCE) for _ in self.triangle]
        means = [tape.sum(zip(row, [*self.means, ONE], strict=True)) for row in rows]
        moved = [[tape.sum(self._row(row[:size], j)) for j in range(size)] for row in rows]
        rest = [
            tape.sum([*zip(moved[i], rows[j], strict=False), (ONE, own)])
            for (i, j), own in zip(self.triangle, added, strict=True)
        ]
        return tape.outputs(means + rest)

    def _jacobian(self, roots: Sequence[int]) -> Table:
        return [list(row) for row in zip(*(self.tape.derivatives(roots, mean) for mean in self.means), strict=True)]

    def _expected(self, roots: Sequence[int]) -> list[int]:
        """Each, plus half the trace of its Hessian times the covariance."""
        tape, pairs = self.tape, [[(ONE, root)] for root in roots]
        for i, mean in enumerate(self.means):
            slopes = tape.derivatives(roots, mean)
            for j in range(i + 1):
                for own, bend in zip(pairs, tape.derivatives(slopes, self.means[j]), strict=True):
                    own.append((tape.product(bend, tape.number(0.5)) if i == j else bend, self.covariance[i][j]))
        return [*map(tape.sum, pairs)]

    def _row(self, row: Sequence[int], column: int) -> list[tuple[int, int]]:
        """The terms of a row times a column of the covariance."""
        return list(zip(row, self.covariance[column], strict=True))

    def _symmetric(self, triangle: Sequence[int]) -> Table:
        at = dict(zip(self.triangle, triangle, strict=True))
        return [[at[max(i, j), min(i, j)] for j in range(self.size)] for i in range(self.size)]


def _factors(tree: Node) -> list[Node]:
    return [each for part in tree.operands for each in _factors(part)] if tree.operation == "multiply" else [tree]


def _factored(row: Sequence[NoiseTerm]) -> tuple[list[Node], dict[int, Node]]:
    """The factors that all terms share, and by source what is left of each."""
    terms = {source: Counter([trees.number(weight), *_factors(factor.tree)]) for source, weight, factor in row}
    common = next(iter(terms.values()), Counter[Node]()).copy()
    for factors in terms.values():
        common &= factors
    rests = {source: trees.multiply([*(factors - common).elements()]) for source, factors in terms.items()}
    return [*common.elements()], rests


def _product(first: list[Node], second: list[Node]) -> Node:
    if first is not second:
        return trees.multiply(first + second)
    roots = [trees.node("max", each.operands[0], trees.ZERO) for each in first if each.operation == "sqrt"]
    return trees.multiply(roots + 2 * [each for each in first if each.operation != "sqrt"])
