"""Arithmetic recorded once, then replayed with its derivatives by the parameters.

A line is a sum of products, or one function. Whatever is known to be zero is left out as it is recorded, so a sparse
model costs only what it holds.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from driftfit.core.arrays import Vector
from driftfit.core.formulas import Node, walk
from driftfit.core.formulas.compiled import ADD, CODES, Addresses, applied, inlined
from driftfit.core.formulas.derivatives import slope_rules
from driftfit.core.models.filtering.lanes import WIDTH, load, nothing, plus, store

ZERO, ONE, MINUS = range(3)
"""The addresses of 0, 1 and -1."""
_LONGEST_PRODUCT = 8
_TINY = 1e-100

Pair = tuple[int, int]


class Code(NamedTuple):
    """Derivatives lie in one vector, by block of `WIDTH` parameters and then by address."""

    programs: Addresses
    """Rows of where each program's lines start and stop, and then its slope lines."""
    lines: Addresses
    """Rows of operation, target, and where its pairs start and stop."""
    pairs: Addresses
    slope_lines: Addresses
    """Rows of the target's offset among the derivatives, and where its terms start and stop."""
    slope_terms: Addresses
    """Rows of a factor's address, and the offset of the derivatives that it multiplies."""

    def operations(self, with_slopes: bool) -> Vector:
        """Of each program: its lines and their terms."""
        counts = np.zeros(len(self.programs))
        parts = (self.lines, self.programs[:, :2]), (self.slope_lines, self.programs[:, 2:])
        for lines, spans in parts[: 1 + with_slopes]:
            sizes = np.append(0, np.cumsum(1.0 + lines[:, -1] - lines[:, -2]))
            counts += sizes[spans[:, 1]] - sizes[spans[:, 0]]
        return counts


class Tape:
    """Every quantity is an address. Each has flags, which it passes on to all that is computed from it."""

    def __init__(self, parameters: int) -> None:
        self.blocks = -(-parameters // WIDTH)
        self.memory: list[float] = [0.0, 1.0, -1.0]
        self.flags = [0, 0, 0]
        self._blocks = [0, 0, 0]
        self._numbers = {0.0: ZERO, 1.0: ONE, -1.0: MINUS}
        self._vanishing: set[int] = set()
        self._lines: dict[int, tuple[str, tuple[Pair, ...]]] = {}
        self._known: dict[tuple[str, tuple[Pair, ...]], int] = {}
        self._partials: dict[int, list[Pair]] = {}

    def variable(self, flags: int, has_slopes: bool = True) -> int:
        """A place that the caller fills."""
        return self._new(flags, (1 << self.blocks) - 1 if has_slopes else 0)

    def parameter(self, lane: int, vanishes: bool) -> int:
        """One that `vanishes` stays at zero, which spares most of the work for its term."""
        address = self._new(0, 1 << lane // WIDTH)
        if vanishes:
            self._vanishing.add(address)
        return address

    def number(self, value: float) -> int:
        if value not in self._numbers:
            self._numbers[value] = self._new(0, 0)
            self.memory[-1] = value
        return self._numbers[value]

    def sum(self, pairs: Iterable[Pair]) -> int:
        """Of the products of the pairs."""
        kept = tuple((a, b) if a < b else (b, a) for a, b in pairs if a and b)
        if len(kept) == 1 and kept[0][0] == ONE:
            return kept[0][1]
        return self._line("add", kept) if kept else ZERO

    def product(self, *factors: int) -> int:
        """Constant factors come first, so that their product is worked out only once."""
        return reduce(lambda a, b: self.sum([(a, b)]), sorted(factors, key=lambda each: (self.flags[each], each)), ONE)

    def function(self, operation: str, first: int, second: int | None = None) -> int:
        return self._line(operation, ((first, first if second is None else second),))

    def formulas(self, roots: Sequence[Node], names: Mapping[str, int]) -> list[int]:
        at: dict[Node, int] = {}
        for part in walk(roots):
            operands = [at[each] for each in part.operands]
            if part.constant is not None or part.name:
                at[part] = names[part.name] if part.name else self.number(part.constant or 0.0)
            elif part.operation in ("add", "negative", "multiply"):
                terms = part.operands if part.operation == "add" else [part]
                at[part] = self.sum(self._as_pair(term, at) for term in terms)
            elif part.operation == "power" and part.operands[1].constant in range(1, _LONGEST_PRODUCT + 1):
                at[part] = self.product(*operands[:1] * int(part.operands[1].constant or 0))
            else:
                at[part] = self.function(part.operation, self._in_domain(part, operands[0]), *operands[1:])
        return [at[root] for root in roots]

    def derivatives(self, roots: Sequence[int], variable: int) -> list[int]:
        """The `variable` must have a flag of its own."""
        flag, slopes = self.flags[variable], {variable: ONE}
        for line in self._ancestors(roots, flag):
            slopes[line] = self.sum((factor, slopes.get(source, ZERO)) for factor, source in self._slope_terms(line))
        return [slopes.get(root, ZERO) for root in roots]

    def outputs(self, values: Sequence[int]) -> range:
        """The values again, at new addresses that follow one another."""
        first = len(self.memory)
        for value in values:
            operation, pairs = self._lines.get(value, ("", ()))
            self._record("add", pairs if operation == "add" and self.flags[value] else ((ONE, value),))
        return range(first, len(self.memory))

    def code(self, programs: Sequence[tuple[Sequence[int], int]]) -> Code:
        """Each program computes what its outputs need, among the lines that have any of its flags.

        One more comes first, for all the lines that have no flag.
        """
        needs = [self._needs(outputs) for outputs, _ in programs]
        chosen = [[sorted({a for each in needs for a in each[kind] if not self.flags[a]}) for kind in range(2)]]
        for (_, flags), each in zip(programs, needs, strict=True):
            chosen.append([sorted(a for a in addresses if self.flags[a] & flags) for addresses in each])
        spans, lines, pairs, slope_lines, terms = (list[tuple[int, ...]]() for _ in range(5))
        for valued, sloped in chosen:
            spans.append((len(lines), len(lines) + len(valued), len(slope_lines)))
            for line in valued:
                own = self._value_pairs(line)
                lines.append((CODES[self._lines[line][0]], line, len(pairs), len(pairs) + len(own)))
                pairs += own
            for block in range(self.blocks):
                shift = block * len(self.memory)
                for line in sloped:
                    own = [(a, (shift + b) * WIDTH) for a, b in self._live_terms(line) if self._blocks[b] >> block & 1]
                    if own:
                        slope_lines.append(((shift + line) * WIDTH, len(terms), len(terms) + len(own)))
                        terms += own
            spans[-1] += (len(slope_lines),)
        tables = zip((spans, lines, pairs, slope_lines, terms), (4, 4, 2, 3, 2), strict=True)
        return Code(*(np.array(rows, np.uint32).reshape(-1, width) for rows, width in tables))

    def _new(self, flags: int, blocks: int) -> int:
        self.memory.append(0.0)
        self.flags.append(flags)
        self._blocks.append(blocks)
        return len(self.memory) - 1

    def _line(self, operation: str, pairs: tuple[Pair, ...]) -> int:
        if (found := self._known.get((operation, pairs))) is None:
            found = self._known[operation, pairs] = self._record(operation, pairs)
        return found

    def _record(self, operation: str, pairs: tuple[Pair, ...]) -> int:
        flags = blocks = 0
        for a, b in pairs:
            flags |= self.flags[a] | self.flags[b]
            blocks |= self._blocks[a] | self._blocks[b]
        line = self._new(flags, blocks)
        self._lines[line] = operation, pairs
        if self._vanishing and operation == "add" and not self._value_pairs(line):
            self._vanishing.add(line)
        return line

    def _as_pair(self, term: Node, at: Mapping[Node, int]) -> Pair:
        factors = []
        if term.operation == "negative":
            factors, term = [MINUS], term.operands[0]
        factors += [at[each] for each in term.operands] if term.operation == "multiply" else [at[term]]
        constant = [each for each in factors if not self.flags[each]]
        return self.product(*constant), self.product(*(each for each in factors if self.flags[each]))

    def _in_domain(self, part: Node, operand: int) -> int:
        """The estimate of a positive state can stray below zero, where its root or logarithm is taken as at zero."""
        is_root = part.operation == "power" and not float(part.operands[1].constant or 0.5).is_integer()
        if self.flags[operand] and (is_root or part.operation in ("sqrt", "log", "log2", "log10")):
            return self.function("max", operand, self.number(_TINY))
        return operand

    def _slope_terms(self, line: int) -> list[Pair]:
        """The line's derivative is the sum of each first address times the derivative of the second."""
        if line not in self._partials:
            operation, pairs = self._lines[line]
            if operation == "add":
                terms = [term for a, b in pairs for term in ((a, b), (b, a))]
            else:
                operands, fixed = pairs[0], not self._varies(pairs[0][1])
                rules = slope_rules("constant power" if operation == "power" and fixed else operation)
                names = dict(zip("uv", operands, strict=True))
                terms = list(zip(self.formulas(rules, names), operands, strict=False))
            self._partials[line] = [(factor, source) for factor, source in terms if factor and self._varies(source)]
        return self._partials[line]

    def _varies(self, address: int) -> bool:
        return bool(self.flags[address] or self._blocks[address])

    def _value_pairs(self, line: int) -> list[Pair]:
        operation, pairs = self._lines[line]
        return [pair for pair in pairs if operation != "add" or self._vanishing.isdisjoint(pair)]

    def _live_terms(self, line: int) -> list[Pair]:
        return [(a, b) for a, b in self._slope_terms(line) if self._blocks[b] and a not in self._vanishing]

    def _ancestors(self, roots: Sequence[int], flags: int) -> list[int]:
        def operands(line: int) -> list[int]:
            return [each for pair in self._lines[line][1] for each in pair if self.flags[each] & flags]

        return sorted(self._reached([root for root in roots if self.flags[root] & flags], operands))

    def _needs(self, outputs: Sequence[int]) -> tuple[set[int], set[int]]:
        """The lines whose values these need, and those whose derivatives they need."""
        sloped = self._reached(outputs, lambda line: [source for _, source in self._live_terms(line)])
        roots = [*outputs, *(factor for line in sloped for factor, _ in self._live_terms(line))]
        return self._reached(roots, lambda line: [each for pair in self._value_pairs(line) for each in pair]), sloped

    def _reached(self, roots: Sequence[int], operands: Callable[[int], list[int]]) -> set[int]:
        found, waiting = set(), list(roots)
        while waiting:
            if (line := waiting.pop()) in self._lines and line not in found:
                found.add(line)
                waiting += operands(line)
        return found


@inlined
def run(code: Code, program: int, memory: Vector, slopes: Vector) -> None:
    """Without any room for `slopes`, only values are computed."""
    programs, lines, pairs, slope_lines, terms = code
    for line in range(programs[program, 0], programs[program, 1]):
        first = lines[line, 2]
        if lines[line, 0] == ADD:
            value = 0.0
            while first < lines[line, 3]:
                value += memory[pairs[first, 0]] * memory[pairs[first, 1]]
                first += np.uint32(1)
        else:
            value = applied(lines[line, 0], memory[pairs[first, 0]], memory[pairs[first, 1]])
        memory[lines[line, 1]] = value
    for line in range(programs[program, 2], programs[program, 3] if len(slopes) else programs[program, 2]):
        total = nothing()
        for term in range(slope_lines[line, 1], slope_lines[line, 2]):
            total = plus(total, memory[terms[term, 0]], load(slopes, terms[term, 1]))
        store(slopes, slope_lines[line, 0], total)
