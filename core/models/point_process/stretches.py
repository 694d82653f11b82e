"""How finely a record is cut to estimate the variance of a score."""

from math import isqrt


def stretch_count(steps: int, parameters: int) -> int:
    """Enough stretches for a steady variance matrix, and no more: long ones take in slow changes of the rate."""
    return min(max(100, 10 * parameters, isqrt(steps)), steps)
