"""Whether residuals look like white, normal noise."""

from collections.abc import Sequence
from itertools import compress
from typing import cast

import numpy as np
from pydantic import JsonValue
from scipy import special

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.result.base import Check, listing
from driftfit.core.result.fit import ResidualPlot
from driftfit.core.sampling.lag_one import CHANCE, clear_z

_WARNING_CHANCE = 0.01
_MOST_LAGS = 10
_FEWEST = 12
_SPANS = 4, 16, 64
# Long records make any departure significant. Smaller ones than these do no harm.
_SLIGHT_CORRELATION, _SLIGHT_SKEW, _SLIGHT_KURTOSIS = 0.05, 0.2, 0.4
_PLOTTED = 6
_QUANTILES = 41


def residual_checks(
    names: Sequence[str], residuals: Matrix, skip_first_lag: bool = False
) -> tuple[dict[str, Check], list[ResidualPlot]]:
    """Ljung and Box's test of whiteness, and D'Agostino's of normality, for each equation.

    `residuals` is equations × steps, with NaN where there is no step. Measurement noise explains the first lag.
    """
    names, standard, present = _standardized(names, residuals)
    if not names:
        unknown = Check(status="unknown", message="There are too few residuals to tell.")
        return {"whiteness": unknown, "normality": unknown}, []
    squares, counts = standard**2, present.sum(axis=1)
    whiteness, correlations = _whiteness(names, standard, counts, skip_first_lag)
    skew = np.einsum("ij,ij->i", squares, standard) / counts
    kurtosis = np.einsum("ij,ij->i", squares, squares) / counts - 3
    normality = _verdict(
        names,
        _normality_chances(skew, kurtosis, counts.astype(float)),
        (np.abs(skew) > _SLIGHT_SKEW) | (np.abs(kurtosis) > _SLIGHT_KURTOSIS),
        "The residuals look normal.",
        "The residuals of {} are not normal. Intervals for the drift do not rely on that, but forecast bands do.",
        {"largest_skew": float(np.abs(skew).max()), "largest_excess_kurtosis": float(kurtosis.max())},
    )
    plots = [_plot(names[i], standard[i, present[i]], correlations[:, i]) for i in range(min(_PLOTTED, len(names)))]
    return {"whiteness": whiteness, "normality": normality}, plots


def following(names: Sequence[str], residuals: Matrix, skip_first_lag: bool = False) -> frozenset[str]:
    """The equations whose residuals are not white, if that is clear enough to look for a structure."""
    tested, standard, present = _standardized(names, residuals)
    values = _whiteness(tested, standard, present.sum(axis=1), skip_first_lag)[0].values if tested else {}
    found = cast(list[str], values["columns"]) if cast(float, values.get("p_value", 1)) < CHANCE else []
    lasting = np.any([_spans_follow(residuals, span) for span in _SPANS], axis=0)
    return frozenset([*found, *compress(names, lasting)])


def _standardized(names: Sequence[str], residuals: Matrix) -> tuple[list[str], Matrix, Mask]:
    """Of the equations that have enough: their names, their residuals with zeros for none, and where they have any."""
    present = np.isfinite(residuals)
    counts = present.sum(axis=1)
    standard = np.where(present, residuals, 0)
    standard -= present * (standard.sum(axis=1) / np.maximum(counts, 1))[:, None]
    spreads = np.sqrt(np.einsum("ij,ij->i", standard, standard) / np.maximum(counts, 1))
    usable = (counts >= _FEWEST) & (spreads > 0)
    return [*compress(names, usable)], standard[usable] / spreads[usable, None], present[usable]


def _whiteness(names: Sequence[str], standard: Matrix, counts: Indices, skip_first_lag: bool) -> tuple[Check, Matrix]:
    """With the autocorrelations, by lag and equation."""
    squares, lags = standard**2, range(1, min(_MOST_LAGS, counts.min() // 4) + 1)
    products = np.array([np.einsum("ij,ij->i", standard[:, k:], standard[:, :-k]) for k in lags])
    # Each lag is measured against its own variance, which clustered volatility would otherwise inflate.
    variances = np.array([np.einsum("ij,ij->i", squares[:, k:], squares[:, :-k]) for k in lags])
    correlations, tested = products / counts, slice(int(skip_first_lag), None)
    statistic = (products**2 / np.maximum(variances, 1e-300))[tested].sum(axis=0)
    largest = np.abs(correlations[tested]).max(axis=0)
    check = _verdict(
        names,
        special.chdtrc(len(lags[tested]), statistic),
        largest > _SLIGHT_CORRELATION,
        "The residuals look white.",
        "The residuals of {} are correlated in time: a term may be missing, or the data may be smoothed.",
        {"lags": len(lags), "largest_autocorrelation": float(largest.max())},
    )
    return check, correlations


def _normality_chances(skew: Vector, kurtosis: Vector, n: Vector) -> Vector:
    """The smaller of the p-values of the skew and of the excess kurtosis, doubled.

    Both have far longer tails than their normal limits. D'Agostino's transform removes those of the one, and Anscombe
    and Glynn's those of the other.
    """
    tails = 3 * (n**2 + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    w = np.sqrt(2 * (tails - 1)) - 1
    of_skew = np.arcsinh(skew * np.sqrt((n + 1) * (n + 3) * (w - 1) / (12 * (n - 2)))) / np.sqrt(np.log(w) / 2)
    standard = (kurtosis + 6 / (n + 1)) / np.sqrt(24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5)))
    lean = 6 * (n**2 - 5 * n + 2) / ((n + 7) * (n + 9)) * np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    a = 6 + 8 / lean * (2 / lean + np.sqrt(1 + 4 / lean**2))
    root = np.cbrt((1 - 2 / a) / np.maximum(1 + standard * np.sqrt(2 / (a - 4)), 1e-9))
    of_kurtosis = (1 - 2 / (9 * a) - root) / np.sqrt(2 / (9 * a))
    return np.asarray(4 * special.ndtr(-np.maximum(np.abs(of_skew), np.abs(of_kurtosis))))


def _spans_follow(residuals: Matrix, span: int) -> Mask:
    """Whether the sum over so many steps tells of the next such sum.

    Errors of measurement can hide slow memory from any single lag. They cancel in a sum, and the step that is skipped
    between two sums keeps them from linking those.
    """
    count = residuals.shape[1] // (span + 1)
    sums = residuals[:, : count * (span + 1)].reshape(len(residuals), count, span + 1)[:, :, :span].sum(axis=2)
    products = np.nan_to_num(sums[:, 1:] * sums[:, :-1])
    total, needed = products.sum(axis=1), clear_z(len(residuals) * len(_SPANS))
    is_clear = total > needed * np.linalg.norm(products, axis=1)
    follows: Mask = is_clear & (total > _SLIGHT_CORRELATION * np.nansum(sums**2, axis=1))
    return follows


def _verdict(
    names: Sequence[str], p_values: Vector, sizeable: Mask, fine: str, trouble: str, values: dict[str, JsonValue]
) -> Check:
    adjusted = np.minimum(p_values * len(names), 1)
    failing = [names[i] for i in np.flatnonzero((adjusted < _WARNING_CHANCE) & sizeable).tolist()]
    values = {"p_value": float(adjusted.min()), **values, "columns": list(failing)}
    if failing:
        return Check(status="warning", message=trouble.format(listing(failing)), values=values)
    return Check(status="ok", message=fine, values=values)


def _plot(name: str, standard: Vector, correlations: Vector) -> ResidualPlot:
    count = len(standard)
    reach = -special.ndtri(0.5 / count)
    ranks = np.unique((special.ndtr(np.linspace(-reach, reach, _QUANTILES)) * count).astype(int).clip(0, count - 1))
    return ResidualPlot(
        name=name,
        count=count,
        autocorrelations=correlations.tolist(),
        expected_quantiles=special.ndtri((ranks + 0.5) / count).tolist(),
        observed_quantiles=np.sort(standard)[ranks].tolist(),
    )
