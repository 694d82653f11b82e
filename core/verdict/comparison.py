"""The record beside replicas of it: their spread, distribution and autocorrelation, and those of their halves."""

from collections.abc import Iterator
from itertools import count, takewhile

import numpy as np

from driftfit.core.arrays import Indices, Matrix
from driftfit.core.verdict.discrepancy import Aspect, Discrepancy, clear_ones
from driftfit.core.verdict.replicas import REPLICAS, Replicas

_QUANTILES = 0.05, 0.25, 0.5, 0.75, 0.95
# Of the standard deviation. Added to the distance between two quantiles, which rounded values can make zero.
_GRAIN = 0.25
_FEWEST_POINTS = 16
# Times the variance of the record.
_RUNAWAY = 100.0


def against_replicas(found: Replicas) -> Iterator[Discrepancy]:
    is_measured = ~np.isnan(found.values[:, :1])
    has_escaped = (~np.isfinite(found.values) & is_measured).any(axis=2)
    if (lost := has_escaped.any(axis=0)).sum() > REPLICAS / 2:
        yield Discrepancy("escape", found.columns[int(has_escaped.sum(axis=1).argmax())], np.inf, np.inf)
        return
    for name, values, measured in zip(found.columns, found.values[:, ~lost], is_measured[:, 0], strict=True):
        values = values[:, measured]
        if measured.sum() < _FEWEST_POINTS or not (np.ptp(values, axis=1) > 0).all():
            continue
        values = (values - values[0].mean()) / values[0].std()
        aspects, logs = zip(*_statistics(values, found.track[measured]), strict=True)
        record, drawn = np.array(logs)[:, 0], np.array(logs)[:, 1:]
        gaps, size = drawn.mean(axis=1) - record, drawn.shape[1]
        z = gaps / np.maximum(drawn.std(axis=1, ddof=1) * np.sqrt(1 + 1 / size), 1e-12)
        if drawn[0].min() - record[0] > 0 and gaps[0] > np.log(_RUNAWAY):
            yield Discrepancy("escape", name, np.inf, np.inf)
            continue
        yield from clear_ones(aspects, [name], gaps[:, None], z[:, None], size - 1, among=len(found.columns))


def _statistics(values: Matrix, track: Indices) -> Iterator[tuple[Aspect, Matrix]]:
    """Logarithms, for the record and each replica."""
    variances, half = values.var(axis=1), values.shape[1] // 2
    yield "spread", np.log(variances)
    widths = np.diff(np.sort(values)[:, np.rint(np.multiply(_QUANTILES, values.shape[1] - 1)).astype(int)]).T
    for width in widths:
        yield "distribution", np.log(width / np.sqrt(variances) + _GRAIN)
    # The variance within blocks of a length says what a fit of rows so far apart would find.
    places = np.arange(len(track)) - np.searchsorted(track, track)
    for length in takewhile(lambda each: 2 * each <= places.max() + 1, (4**power for power in count(1))):
        starts = np.flatnonzero(places % length == 0)
        sizes = np.diff(starts, append=len(track))
        squares = (values - np.repeat(np.add.reduceat(values, starts, axis=1) / sizes, sizes, axis=1)) ** 2
        yield "autocorrelation", np.log(squares.sum(axis=1) + 1e-300)
        yield "halves", np.log((squares[:, :half].sum(axis=1) + 1e-300) / (squares[:, half:].sum(axis=1) + 1e-300)) / 2
