"""The time of a CKLS fit beside pymle-diffusion's, on a simulated series as long as the US short rate of 1964 to 1989.

python -m benchmarks.short_rate
"""

import io
import statistics
import time
from collections.abc import Callable
from contextlib import redirect_stdout

import numpy as np
from pymle.core.TransitionDensity import EulerDensity
from pymle.fit.AnalyticalMLE import AnalyticalMLE
from pymle.models import CKLS

from driftfit.core import fit
from driftfit.core.arrays import Vector

MONTHS, STEP, SUBSTEPS = 298, 1 / 12, 20
MODEL = {"kind": "sde", "drift": {"r": "alpha + beta*r"}, "diffusion": {"r": "sigma*r^gamma"}}
# pymle needs both; driftfit is given neither.
BOUNDS, START = [(0, 10), (-3, 3), (0.01, 3), (0.1, 2)], np.array([1, -0.1, 0.5, 0.5])


def series(seed: int = 0) -> Vector:
    """CKLS with the values that fit the real series."""
    rates, step = [3.3], STEP / SUBSTEPS
    for noise in np.random.default_rng(seed).normal(0, step**0.5, (MONTHS - 1) * SUBSTEPS):
        rates.append(rates[-1] + (2.08 - 0.263 * rates[-1]) * step + 0.13 * rates[-1] ** 1.45 * noise)
    return np.array(rates[::SUBSTEPS])


def compare(repeats: int = 15) -> dict[str, float]:
    """Median seconds, after one fit each. `driftfit` has default settings; `driftfit_euler` does what pymle does."""
    rates = series()

    def ours(**estimator: str) -> list[float]:
        result = fit({"r": rates}, {"data": {"dt": STEP}, "model": MODEL, "estimator": estimator})
        return [each["estimate"] for each in result["coefficients"]]

    def theirs() -> list[float]:
        with redirect_stdout(io.StringIO()):
            return list(AnalyticalMLE(rates, BOUNDS, STEP, EulerDensity(CKLS())).estimate_params(START).params)

    fits: dict[str, Callable[[], list[float]]] = {
        "driftfit": ours,
        "driftfit_euler": lambda: ours(method="mle", scheme="euler"),
        "pymle": theirs,
    }
    first = {name: run() for name, run in fits.items()}
    np.testing.assert_allclose(first["driftfit_euler"], first["pymle"], rtol=1e-2, err_msg="The optima differ.")
    seconds: dict[str, list[float]] = {name: [] for name in fits}
    for _ in range(repeats):
        for name, run in fits.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) for name, each in seconds.items()}


if __name__ == "__main__":
    for name, median in compare().items():
        print(f"{name:15} {1000 * median:7.1f} ms")
