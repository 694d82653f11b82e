"""The steps of the data, a window of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector
from driftfit.core.formulas import Values, evaluator
from driftfit.core.models.sde.system import System
from driftfit.core.process import TIME
from driftfit.core.sampling.scheme import Scheme
from driftfit.core.sampling.steps import Steps
from driftfit.core.tables import Observations

ORDER = 6
"""Of the rule that corrects for the step."""
_FEWEST_WINDOW_ROWS = 512
_WINDOW_CELLS, _KEPT_CELLS = 2**19, 2**24
# What a row costs beside its columns and derivatives: mostly the nodes and weights of its rule.
_CELLS_PER_ROW = 32
_SAMPLE_RUNS, _SAMPLE_RUN_ROWS = 32, 1024
_MOST_BATCHES = 4000

Made = TypeVar("Made")


@dataclass(frozen=True)
class Window:
    """The steps that start in a span of rows. `steps` and `points` reach further, for rules that look ahead."""

    first_row: int
    steps: Steps
    points: Values
    """Each name's values at all the points of `steps`."""
    clocks: tuple[str, ...]
    left: Indices
    """The row at which each step starts."""
    start: Values
    length: Vector
    increments: Matrix
    vanishing: int
    """The steps left out because the diffusion is zero at their start."""

    @property
    def count(self) -> int:
        return len(self.left)

    def at(self, points: Indices) -> Values:
        return {name: values[points] for name, values in self.points.items()}

    @property
    def end(self) -> Values:
        return self.at(self.steps.ends[self.left])


@dataclass(frozen=True)
class Transitions:
    """The steps that a scheme uses, from points where there is noise.

    Whether there is noise is judged at the parameters `reference`, so that every fit sees the same steps.
    """

    observations: Observations
    system: System
    scheme: Scheme = field(default_factory=Scheme)
    reference: Vector | None = None
    runs: tuple[tuple[int, int], ...] = field(default=())
    """The spans of rows to use; by default all."""

    @cached_property
    def sample(self) -> "Transitions":
        """Runs of rows spread over the record, or all of it if it is short."""
        if self.observations.rows <= _SAMPLE_RUNS * _SAMPLE_RUN_ROWS:
            return self
        starts = np.linspace(0, self.observations.rows - _SAMPLE_RUN_ROWS, _SAMPLE_RUNS).astype(int).tolist()
        return replace(self, runs=tuple((start, start + _SAMPLE_RUN_ROWS) for start in starts))

    @cached_property
    def clocks(self) -> tuple[str, ...]:
        """The names that stand for time: the time column, and `t` unless it is another column."""
        return (
            *(name for name in self.observations.inputs if name == self.observations.summary.time),
            *({TIME} - {*self.observations.names}),
        )

    def __iter__(self) -> Iterator[Window]:
        return iter(self._windows())

    def derived(self, make: Callable[[Window], Made]) -> Callable[[], Iterable[Made]]:
        """Something made from each window: once if the record is small enough to keep, else afresh at every pass."""
        return self._kept(lambda: map(make, self))

    @cached_property
    def totals(self) -> tuple[int, float, int]:
        """The number of steps, their total length, and the number left out for want of noise."""
        each = [(window.count, float(window.length.sum()), window.vanishing) for window in self]
        return sum(row[0] for row in each), sum(row[1] for row in each), sum(row[2] for row in each)

    def by_batch(self, shortest: int, shares: Iterable[tuple[Window, Matrix]]) -> Matrix:
        """Sums each window's parameters × steps over batches of at least `shortest` rows."""
        size = max(shortest, -(-self.observations.rows // _MOST_BATCHES))
        sums = np.zeros((self.observations.rows // size + 1, len(self.system.parameters)))
        used = np.zeros(len(sums), bool)
        for window, share in shares:
            batch = (window.first_row + window.left) // size
            starts = np.flatnonzero(np.diff(batch, prepend=-1))
            sums[batch[starts]] += np.add.reduceat(share, starts, axis=1).T
            used[batch] = True
        return sums[used]

    @cached_property
    def _width(self) -> int:
        return _CELLS_PER_ROW + 3 * len(self.observations.names) + sum(group.width for group in self.system.groups)

    @cached_property
    def _windows(self) -> Callable[[], Iterable[Window]]:
        size = max(_WINDOW_CELLS // (16 + max(group.width for group in self.system.groups)), _FEWEST_WINDOW_ROWS)
        spans = self.runs or [(start, start + size) for start in range(0, self.observations.rows, size)]
        return self._kept(lambda: (window for span in spans if (window := self._read(*span)).count))

    def _kept(self, make: Callable[[], Iterable[Made]]) -> Callable[[], Iterable[Made]]:
        if self.runs or self.observations.rows * self._width <= _KEPT_CELLS:
            made = list(make())
            return lambda: made
        return make

    def _read(self, start: int, stop: int) -> Window:
        stop = min(stop, self.observations.rows)
        steps = Steps.between(self.observations, self.scheme, start, stop + ORDER)
        points = {TIME: steps.time, **dict(zip(self.observations.names, steps.values, strict=True))}
        usable = steps.spans[: stop - start] > 0
        count = int(usable.sum())
        if self.reference is not None:
            for variance in evaluator(self.system.variances)(self.system.bind(points, self.reference)):
                usable &= np.broadcast_to(variance != 0, steps.time.shape)[: len(usable)]
        left, states = np.flatnonzero(usable), steps.continuous[: len(self.system.states)]
        at_left = {name: values[left] for name, values in points.items()}
        increments = states.take(left + 1, axis=1) - states.take(left, axis=1)
        return Window(
            start, steps, points, self.clocks, left, at_left, steps.spans[left], increments, count - len(left)
        )
