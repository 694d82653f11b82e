"""Finds volatility that clusters, and describes it as a hidden state h that relaxes and scales the noise by exp(h).

The drift's intervals hold without it, so no fit is made again. It is for the noise's intervals and for what is
simulated from the fit.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.sampling.lag_one import clear_z
from driftfit.core.sampling.residuals import ResidualSeries

_SPANS = 4, 16, 64
_FEWEST_SPANS = 16
# A standard deviation of h under this changes the noise's kurtosis by less than an eighth.
_SLIGHT = 0.1
_MOST_LAGS, _TIMES = 256, 40
_LAST_ROWS = 1024


class Volatility(NamedTuple):
    time: float
    """In which h relaxes."""
    spread: float
    """Its standard deviation."""
    last: float
    z: float


def clustered_volatility(series: ResidualSeries, is_forced: bool) -> dict[str, Volatility]:
    view, found = series.views[0], {}
    z, is_usable = clustering_z(view.residuals), np.nansum(view.residuals**2, axis=1) > 0
    columns = np.flatnonzero(is_usable & (((z > clear_z(len(z))) & ~view.is_smooth) | is_forced))
    if not len(columns):
        return {}
    end = series.between(max(series.data.rows - _LAST_ROWS, 0), series.data.rows)
    for column in columns.tolist():
        present = ~np.isnan(view.residuals[column])
        sizes, latest = np.abs(view.residuals[column, present]), np.abs(end.residuals[column])
        steps, variance = _memory(sizes / sizes.mean() - 1)
        if variance > _SLIGHT**2 or (is_forced and variance > 0):
            last = _last(latest[~np.isnan(latest)] / sizes.mean() - 1, steps, variance)
            step = series.data.duration / series.data.rows * len(view) / present.sum()
            found[series.names[column]] = Volatility(steps * step, variance**0.5, last, float(z[column]))
    return found


def clustering_z(residuals: Matrix) -> Vector:
    """For each equation, how clearly the sizes in one span of steps tell of those in the next.

    Sizes are cut back, so that a few jumps do not hide it. The step between two spans is skipped, since errors of
    measurement link neighbours.
    """
    present, sizes = ~np.isnan(residuals), np.abs(np.nan_to_num(residuals))
    counts = np.maximum(present.sum(axis=1, keepdims=True), 1)
    sizes = np.minimum(sizes, clear_z(2) * sizes.sum(axis=1, keepdims=True) / counts)
    totals = np.pad((sizes - present * sizes.sum(axis=1, keepdims=True) / counts).cumsum(axis=1), ((0, 0), (1, 0)))
    z = np.zeros(len(sizes))
    for span in (each for each in _SPANS if sizes.shape[1] >= _FEWEST_SPANS * (each + 1)):
        ends = np.arange(span, totals.shape[1], span + 1)
        sums = totals[:, ends] - totals[:, ends - span]
        correlations = np.einsum("ij,ij->i", sums[:, 1:], sums[:, :-1]) / np.maximum((sums**2).sum(axis=1), 1e-300)
        z = np.maximum(z, correlations * np.sqrt(len(ends)))
    # The largest of three passes a level as often as one passes this much less.
    return z - (clear_z(len(_SPANS)) - clear_z(1))


def _memory(sizes: Vector) -> tuple[float, float]:
    """The steps in which h relaxes, and its variance v. Relative sizes have the autocovariance exp(v·ρᵏ) - 1."""
    lags = np.arange(2, max(min(len(sizes) // 8, _MOST_LAGS), 4))
    covariances = fft.irfft(np.abs(fft.rfft(sizes, 2 * len(sizes) + 8)) ** 2)[lags] / len(sizes)
    times = np.geomspace(1, 2 * lags[-1], _TIMES)
    shapes = np.exp(-lags / times[:, None])
    scores, squares = shapes @ np.log1p(np.maximum(covariances, -0.5)), (shapes**2).sum(axis=1)
    best = int(np.argmax(scores / np.sqrt(squares)))
    # With no noise of their own, the sizes would have the variance exp(v) - 1.
    return float(times[best]), float(np.clip(scores[best] / squares[best], 0, np.log1p(sizes.var())))


def _last(sizes: Vector, steps: float, variance: float) -> float:
    """The last h, by the steady Kalman filter for the relative size."""
    kept, signal, error = np.exp(-1 / steps), np.expm1(variance), (np.pi / 2 - 1) * np.exp(variance)
    added = signal * (1 - kept**2)
    half = (error * (1 - kept**2) - added) / 2
    predicted = np.sqrt(half**2 + added * error) - half
    gain = predicted / (predicted + error)
    estimate = gain * sizes @ (kept * (1 - gain)) ** np.arange(len(sizes))[::-1]
    return float(np.log1p(estimate) + variance / 2)
