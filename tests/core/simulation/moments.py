"""Processes with known stationary laws. `python -m` on this file prints how far long simulations are from them."""

import numpy as np

from tests.core.simulation.support import path

_GRID = np.linspace(-4, 4, 2001)


def _variance(potential):
    density = np.exp(-2 * potential)
    return density @ _GRID**2 / density.sum()


LAWS = {
    # Drift, diffusion, mean and variance.
    "double well": ("x - x^3", "1", 0, _variance(_GRID**4 / 4 - _GRID**2 / 2)),
    "cubic": ("-x^3", "1", 0, _variance(_GRID**4 / 4)),
    "square root": ("1 - x", "0.5*sqrt(x)", 1, 1 / 8),
    "logistic": ("x*(1 - x)", "0.5*x", 7 / 8, 7 / 64),
}


def relative_squares(law, dt, horizon):
    """Squared deviations from the true mean, over the true variance."""
    drift, diffusion, mean, variance = LAWS[law]
    return (path(drift, diffusion, dt=dt, horizon=horizon) - mean) ** 2 / variance


if __name__ == "__main__":
    for law in LAWS:
        for dt in (0.2, 2):
            batches = [part.mean() - 1 for part in np.array_split(relative_squares(law, dt, 3e6), 100)]
            print(f"{law}, dt {dt}: variance {np.mean(batches):+.2%} ± {np.std(batches) / 10:.2%}", flush=True)
