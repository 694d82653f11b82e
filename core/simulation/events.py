"""Events in time: from an integrated intensity, and from a Hawkes process."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector
from driftfit.core.errors import InputError, LimitError
from driftfit.core.process import Cascade, Process

MAX_EVENTS = 50_000_000
_MAX_COUNT = 1e15


def draw_counts(expected: Matrix, dt: float, rng: np.random.Generator) -> Indices:
    """The events between each row and the next, given the intensity's integral over each step (paths × steps)."""
    if (wrong := (expected < 0) | (expected > _MAX_COUNT)).any():
        path, row = np.unravel_index(wrong.argmax(), wrong.shape)
        raise InputError(
            f"The intensity is {expected[path, row] / dt:.3g} after {row * dt:.6g} units of time. It must be at least "
            f"0, and give at most {_MAX_COUNT:.0e} events a step. Check the values, or write it with exp or max."
        )
    return rng.poisson(expected)


def place_events(counts: Indices, dt: float, rng: np.random.Generator) -> tuple[Indices, Vector]:
    """Paths and times, for steps so short that the intensity is constant within each."""
    require_few_events(float(counts.sum(dtype=float)))
    path, row = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
    time = (row + rng.random(len(row))) * dt
    order = np.lexsort((time, path))
    return path[order], time[order]


@dataclass(frozen=True)
class Hawkes:
    """Type i has intensity baselineᵢ + Σⱼ branchingᵢⱼ · excitationⱼ. An event of type j adds `decay` to the last."""

    kinds: list[str]
    coefficients: Matrix
    """A row for each type: its baseline, then its excitation by each type."""
    decay: float
    cascade: Cascade

    @property
    def baseline(self) -> Vector:
        return self.coefficients[:, 0]

    @property
    def branching(self) -> Matrix:
        return self.coefficients[:, 1:]

    @property
    def branching_ratio(self) -> float:
        return float(np.abs(np.linalg.eigvals(self.branching)).max())

    @property
    def rates(self) -> Vector:
        """Events of each type per unit of time, in the long run."""
        return np.asarray(np.linalg.solve(np.eye(len(self.kinds)) - self.branching, self.baseline), float)

    @property
    def decays(self) -> Vector:
        return np.asarray(np.multiply(self.decay, self.cascade.speeds))

    def excitation(self, initial: Mapping[str, float], further: Mapping[str, list[float]] | None = None) -> Matrix:
        """Time scales × types. One that is given stands for recent events, and so scales with each decay."""
        if min(initial.values(), default=0) < 0:
            raise InputError("`initial` is the excitation left by earlier events of each type, and cannot be negative.")
        found = np.outer(self.cascade.speeds, [initial.get(kind, 0.0) for kind in self.kinds])
        for kind, values in (further or {}).items():
            found[1:, self.kinds.index(kind)] = values
        return np.asarray(found)

    def baseline_factors(self, time: Vector, kind: Indices) -> tuple[Vector, Vector]:
        """At these times, and the most that each type's can be."""
        factors, most, cascade = np.ones(len(time)), np.ones(len(self.kinds)), self.cascade
        for table, is_periodic in ((cascade.season, True), (cascade.trend, False)):
            for place, values in enumerate(table):
                start, stop = (0.0, cascade.period or 1.0) if is_periodic else cascade.span
                knots, own = np.linspace(start, stop, len(values), endpoint=not is_periodic), kind == place
                factors[own] *= np.interp(time[own], knots, values, period=cascade.period if is_periodic else None)
                most[place] *= max(values)
        return factors, most


def as_hawkes(process: Process) -> Hawkes:
    """Of a process whose intensities are linear in the excitations, which all jump and decay alike."""
    types, coefficients = process.event_types, process.coefficients
    table = np.zeros((len(types), len(types) + 1))
    table.flat[[process.names.index(name) for name in coefficients]] = list(coefficients.values())
    decay = process.events[0].jumps[types[0]].substitute(process.values).constant if types else 1.0
    assert decay is not None
    return Hawkes(list(types), table, decay, process.cascade)


def draw_hawkes(
    process: Hawkes, excitation: Matrix, origin: float, horizon: float, paths: int, rng: np.random.Generator
) -> tuple[Indices, Vector, Indices, Indices]:
    """Paths, times since the `origin`, types and classes of size, in order.

    Each event begets a Poisson number of children, a generation at a time.
    """
    size, offspring, decays = len(process.kinds), process.branching.sum(axis=0), process.decays
    spontaneous = process.baseline * horizon * process.baseline_factors(np.zeros(0), np.zeros(0, np.int64))[1]
    inherited = (excitation @ process.branching.T * (process.cascade.shares / decays)[:, None]).ravel()
    require_few_events(paths * float(spontaneous.sum() + inherited.sum()))
    counts = rng.poisson(np.tile(np.r_[spontaneous, inherited], paths))
    path, source = np.divmod(_repeated(counts), size + len(inherited))
    waits = rng.exponential(1 / decays[np.maximum(source // size - 1, 0)])
    time, kind = np.where(source < size, horizon * rng.random(len(path)), waits), source % size
    if process.cascade.season or process.cascade.trend:
        factors, most = process.baseline_factors(origin + time, kind)
        time[(source < size) & (rng.random(len(time)) * most[kind] >= factors)] = np.inf
    fertilities = np.array([factor for _, factor in process.cascade.sizes] or [1.0])
    # The children's types by one search: parent type j owns the stretch from j to j + 1 of this ladder.
    shares = np.cumsum(process.branching.T + (offspring == 0)[:, None], axis=1)
    ladder = (np.arange(size)[:, None] + shares / shares[:, -1:]).ravel()

    generations, total = [], 0
    while True:
        path, time, kind = (column[time < horizon] for column in (path, time, kind))
        classes = rng.integers(len(fertilities), size=len(time))
        generations.append((path, time, kind, classes))
        if not len(time):
            break
        total += len(time)
        require_few_events(total + float(offspring[kind].sum()))
        parent = _repeated(rng.poisson(offspring[kind] * fertilities[classes]))
        scales = rng.choice(len(decays), len(parent), p=process.cascade.shares) if len(decays) > 1 else 0
        path, time = path[parent], time[parent] + rng.exponential(1 / decays[scales], len(parent))
        kind = np.searchsorted(ladder, kind[parent] + rng.random(len(parent)), side="right") % size
    path, time, kind, classes = map(np.concatenate, zip(*generations, strict=True))
    order = np.lexsort((time, path))
    return path[order], time[order], kind[order], classes[order]


def _repeated(counts: Indices) -> Indices:
    return np.repeat(np.arange(len(counts)), counts)


def require_few_events(count: float) -> None:
    if count > MAX_EVENTS:
        raise LimitError(
            f"There would be more than the limit of {MAX_EVENTS:,} events. "
            "Shorten the `horizon`, ask for fewer `paths`, or lower the intensity."
        )
