"""Averages over replicates, with their Monte Carlo errors."""

import math
from collections.abc import Sequence

import numpy as np

from driftfit.core.result.study import Measure, Statistic


def average(values: Sequence[float]) -> Measure | None:
    if not values:
        return None
    if len(values) == 1:
        return Measure(mean=values[0], mc_error=None, std=None)
    std = float(np.std(values, ddof=1))
    return Measure(mean=float(np.mean(values)), mc_error=std / math.sqrt(len(values)), std=std)


def share(hits: int, count: int) -> Measure:
    """Its error is half of Wilson's interval at one standard deviation, which does not vanish at 0 or at 1."""
    mean = hits / count
    error = math.sqrt(hits * (1 - mean) + 0.25) / (count + 1)
    return Measure(mean=mean, mc_error=error, std=math.sqrt(hits * (1 - mean) / (count - 1)) if count > 1 else None)


def pooled_share(hits: Sequence[int], counts: Sequence[int]) -> Measure | None:
    """A share of all items, whose error allows for the items of one replicate hitting or missing together."""
    if not (total := sum(counts)):
        return None
    apart = share(sum(hits), total)
    own = [hit / count for hit, count in zip(hits, counts, strict=True) if count]
    if len(own) == 1:
        return Measure(mean=apart.mean, mc_error=None, std=None)
    residuals = np.array(hits) - apart.mean * np.array(counts)
    together = math.sqrt(residuals @ residuals * len(own) / (len(own) - 1)) / total
    return Measure(mean=apart.mean, mc_error=max(together, apart.mc_error or 0), std=float(np.std(own, ddof=1)))


def statistic(values: Sequence[float]) -> Statistic | None:
    if (plain := average(values)) is None:
        return None
    error, count = None, len(values)
    if plain.std:
        # From the fourth moment, since the statistic is far from normal just where its spread is of interest.
        kurtosis = float(np.mean(((np.array(values) - plain.mean) / plain.std) ** 4))
        error = plain.std / 2 * math.sqrt(max(kurtosis - (count - 3) / (count - 1), 0) / count)
    return Statistic(**plain.model_dump(), std_mc_error=error, values=list(values))
