"""A record cut into overlapping chunks, each with the dictionary's values and its usable steps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector
from driftfit.core.extensions.stiff_steps import FAST
from driftfit.core.models.dictionary.features import Features, local_rates
from driftfit.core.models.dictionary.layout import Layout
from driftfit.core.sampling.scheme import Scheme
from driftfit.core.sampling.steps import switches
from driftfit.core.tables import Observations

_VALUES_A_CHUNK = 2**18
_FEWEST_ROWS, _MOST_ROWS = 1024, 16384


@dataclass(frozen=True)
class Regression:
    """The data with their dictionary. `centre` is taken off each term, so that sums of products keep their digits."""

    observations: Observations
    layout: Layout
    centre: Vector

    @property
    def chunk_rows(self) -> int:
        return int(np.clip(_VALUES_A_CHUNK // len(self.layout.terms), _FEWEST_ROWS, _MOST_ROWS))


@dataclass(frozen=True)
class Chunk:
    """The `count` steps from row `start` on. Arrays over rows hold one row before them, and the rule's reach after."""

    start: int
    count: int
    columns: Matrix
    time: Vector
    features: Matrix
    spans: Vector
    """For each row the step that starts there, or zero at the end of a trajectory or before a gap."""
    used: Vector
    """For each of the `count` steps its length, or zero if the scheme cannot use it."""
    steps: Vector
    """The same with gaps included."""
    jumps: int
    """How many steps the scheme leaves out because an input jumps in them."""
    stiff: int
    """How many steps the scheme leaves out as too long for the drift where they start."""

    def paces(self, terms: Features, drift: Matrix, lag: int) -> Vector:
        """Each used step, times this drift's rate at the row of its instrument."""
        rows = slice(1 - lag, self.count + 1 - lag)
        return self.used * local_rates(terms, drift, self.columns[:, rows], self.time[rows])


def chunks(record: Regression, scheme: Scheme, start: int, stop: int, only: Indices | None = None) -> Iterator[Chunk]:
    """`only` names the terms that will be read, where those are not all."""
    data, terms = record.observations, record.layout.terms
    pieces = max(-((start - stop) // record.chunk_rows), 1)
    edges = np.linspace(start, stop, pieces + 1).astype(int).tolist()
    for first, last in pairwise(edges):
        low, high = first - 1, last + scheme.check_order
        columns, time, track, source_row = _rows(data, low, high)
        spans = np.append(np.diff(time) * (np.diff(track) == 0), 0.0)
        if data.regular:
            spans = np.where(spans > 0, data.step, 0.0)
        count = last - first
        steps = spans[1 : count + 1].copy()
        spans[spans > scheme.longest] = 0
        jumps = 0
        if scheme.skips_switches:
            jumping = switches(_rows(data, low - 1, high + 2)[0][len(data.states) :])
            jumps = int(np.count_nonzero((jumping * spans)[1 : count + 1]))
            spans[jumping] = 0
        used = spans[1 : count + 1] * (spans[1 - scheme.lag : count + 1 - scheme.lag] > 0)
        features = terms.values(columns, time, source_row, scheme.measurement_variance, record.centre, only)
        chunk = Chunk(first, count, columns, time, features, spans, used, steps, jumps, 0)
        if len(scheme.stiff_drift):
            stiff = chunk.paces(terms, scheme.stiff_drift, scheme.lag) > FAST
            chunk = replace(chunk, used=used * ~stiff, stiff=int(stiff.sum()))
        yield chunk


def _rows(data: Observations, low: int, high: int) -> tuple[Matrix, Vector, Indices, Indices]:
    rows = data.read(max(low, 0), min(high, data.rows))
    if low >= 0 and high <= data.rows:
        return rows.values, rows.time, rows.track, rows.source_row
    # Repeating the end rows makes steps of length zero, which are breaks.
    repeated = np.clip(np.arange(low, high), 0, data.rows - 1) - max(low, 0)
    return rows.values.take(repeated, axis=1), rows.time[repeated], rows.track[repeated], rows.source_row[repeated]
