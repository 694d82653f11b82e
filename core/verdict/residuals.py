"""What the residuals show without any simulation: memory, and terms that differ between the halves of the record."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.sampling.residuals import ResidualSeries
from driftfit.core.verdict.discrepancy import Aspect, Discrepancy, clear_ones

_SPANS = 1, 4, 16, 64
_FEWEST_SPANS = 16
_NEARLY_ALL = 0.9
_PART = 32


def in_residuals(
    series: ResidualSeries, skips_a_step: bool, is_centred: bool, strength: float
) -> Iterator[Discrepancy]:
    """`strength` is the size of an equation's terms together, in standard errors."""
    # Without its own mean, a trajectory's few long spans must undo each other.
    longest = max(series.data.rows / series.data.trajectories / _FEWEST_SPANS, 1) if is_centred else np.inf
    centred = _centred(series.views[0].residuals)
    found = [_memory(centred, span, skips_a_step) for span in _SPANS if span <= longest]
    logs, z = np.array(found).transpose(1, 0, 2)
    # Where the drift explains nearly all of each step, what is left can hardly move a coefficient.
    yield from clear_ones(
        ["memory"] * len(logs), series.names, logs * np.minimum(series.views[0].unexplained_shares, 1), z
    )
    view = series.views[-1]
    signs = np.where(np.arange(len(view)) < len(view) / 2, -1.0, 1.0)
    for part in _parts(len(series.names)):
        own = view if part == slice(None) else replace(view, residuals=view.residuals[part], states=view.states[part])
        changes = own.departures(own.leading_states * signs, signs[None])
        # The halves differ from the whole by this share of its drift, one each way.
        logs = np.log1p(np.minimum(np.sqrt(changes.gains.T) / max(strength, 1), _NEARLY_ALL))
        among = len(series.names) // len(own.residuals)
        yield from clear_ones(
            ["halves"] * len(logs), series.names[part], logs, changes.z.T, shift=series.walk_shift, among=among
        )


def _parts(count: int) -> list[slice]:
    """A few components of a wide table would miss a change in one column's own rate, so it is taken in parts."""
    return (
        [slice(None)]
        if count <= _PART
        else [slice(start, min(start + _PART, count)) for start in range(0, count, _PART)]
    )


def in_gaps(gaps: Mapping[str, Vector]) -> Iterator[Discrepancy]:
    """On the clock of a right intensity, the gaps between events are independent, with a mean and a variance of one."""
    names, rows = [name for name, own in gaps.items() if len(own) >= 2 * _FEWEST_SPANS], []
    for own in (gaps[name] / gaps[name].mean() for name in names):
        first, second = (max(each.mean(), 1e-12) for each in np.array_split(own, 2))
        # Logarithms of a variance and of two means of exponentials have these variances, times their count.
        logs = np.log([1 / max(own.var(), 1e-12), (first / second) ** 0.5])
        memories = [
            np.ravel(_memory(_centred(np.minimum(own, np.log(len(own)))[None]), span, False)) for span in _SPANS
        ]
        rows.append([*zip(logs, logs * np.sqrt(len(own) / np.array([8.0, 1.0])), strict=True), *memories])
    if names:
        aspects: list[Aspect] = ["regularity", "halves", *["memory"] * len(_SPANS)]  # type: ignore[list-item]
        yield from clear_ones(aspects, names, *np.array(rows).T)


def _centred(residuals: Matrix) -> Matrix:
    """With zeros where there is none."""
    present = ~np.isnan(residuals)
    means = np.sum(residuals, axis=1, where=present) / np.maximum(present.sum(axis=1), 1)
    return np.where(present, residuals - means[:, None], 0.0)


def _memory(residuals: Matrix, span: int, skips_a_step: bool) -> tuple[Vector, Vector]:
    """From the correlation ρ of the sums over successive spans, the logarithm of (1 - ρ)/(1 + ρ), and its z-value.

    That is the variance which white noise would add up to, over that which these residuals do.
    """
    width = span + skips_a_step
    if (count := residuals.shape[1] // width) < _FEWEST_SPANS:
        return np.zeros(len(residuals)), np.zeros(len(residuals))
    sums = residuals[:, : count * width].reshape(len(residuals), count, width)[:, :, :span].sum(axis=2)
    products = sums[:, 1:] * sums[:, :-1]
    correlations = products.sum(axis=1) / np.maximum((sums**2).sum(axis=1), 1e-300)
    z = products.sum(axis=1) / np.maximum(np.linalg.norm(products, axis=1), 1e-300)
    return -2 * np.arctanh(np.clip(correlations, -_NEARLY_ALL, _NEARLY_ALL)), z
