"""Helpers for tests of fits."""

import numpy as np
from scipy.stats import binom

from driftfit.core import fit


def by_name(result, part="coefficients"):
    return {each["name"]: each for each in result[part]}


def estimates(result):
    return {each["name"]: each["estimate"] for each in result["coefficients"]}


def covers(quantity, value):
    return quantity["ci"] is not None and quantity["ci"][0] <= value <= quantity["ci"][1]


def is_share(hits, share=0.95):
    """Whether these hits could come from that share. Too many fail as well."""
    low, high = binom.interval(0.999, len(hits), share)
    return low <= np.sum(hits) <= high


def fit_case(case, **parts):
    """Fits a case of `benchmarks.systems`, with more fields in each part of its request."""
    merged = {
        key: case.request.get(key, {}) | value if isinstance(value, dict) else value for key, value in parts.items()
    }
    return fit(case.table, case.request | merged)


def draw(system, seed=0):
    return system(np.random.default_rng(seed))
