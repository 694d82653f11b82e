"""The table of false terms and coverage in docs/point-processes.md.

python -m benchmarks.point_process_accuracy [RUNS]
"""

import sys
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from benchmarks.accuracy import measure
from benchmarks.systems import Case, System, links, named
from driftfit.core.arrays import Matrix, Vector

RING = np.roll(np.eye(4), 1, axis=0)


def relaxing(rng: Generator, memory: float, shape: tuple[int, int]) -> Matrix:
    """Series of unit variance that forget their past in `memory` steps."""
    keep, shocks = np.exp(-1 / memory), rng.standard_normal(shape)
    shocks[..., 1:] *= np.sqrt(1 - keep**2)
    return lfilter([1], [1, -keep], shocks)


def counted(rng: Generator, covariates: Matrix, means: Vector) -> Case:
    table = {"n": rng.poisson(means), **named(covariates.T)}
    return Case(table, {"model": {"kind": "cox", "counts": "n"}}, {"x1": 0.6, "x2": -0.5})


def held(
    rng: Generator, rows: int = 2000, rate: float = 1, memory: float = 5, gamma: float = 0, hidden: float = 0
) -> Case:
    x = relaxing(rng, memory, (11, rows))
    means = rate * np.exp(0.6 * x[0] - 0.5 * x[1] + hidden * x[10])
    return counted(rng, x[:10], means * (rng.gamma(1 / gamma, gamma, rows) if gamma else 1))


def moving(rng: Generator, memory: float, rows: int = 2000) -> Case:
    """x3 drives x1, and has no effect of its own."""
    x, keep = relaxing(rng, 10 * memory, (10, 10 * rows + 1)), np.exp(-0.1 / memory)
    x[0] = 0.6 * x[0] + lfilter([1 - keep], [1, -keep], x[2])
    rates = np.exp(0.6 * x[0] - 0.5 * x[1])
    return counted(rng, x[:, :-1:10], (rates[1:] + rates[:-1]).reshape(rows, 10).mean(axis=1))


def cascades(rng: Generator, excitation: Matrix, horizon: float, tick: float = 0) -> Case:
    """Baselines of 0.3 and a decay of 2, a generation at a time."""
    kinds = np.repeat(np.arange(len(excitation)), rng.poisson(0.3 * horizon, len(excitation)))
    generations = [(rng.uniform(0, horizon, len(kinds)), kinds)]
    while len(kinds):
        offspring = rng.poisson(excitation.T[kinds])
        parents, kinds = np.divmod(np.repeat(np.arange(offspring.size), offspring.ravel()), len(excitation))
        generations.append((generations[-1][0][parents] + rng.exponential(0.5, len(kinds)), kinds))
    times, kinds = map(np.concatenate, zip(*generations, strict=True))
    times, kinds = times[times < horizon], kinds[times < horizon]
    table = {"t": np.round(times / tick) * tick if tick else times, "type": [f"x{kind + 1}" for kind in kinds]}
    return Case(table, {"model": {"kind": "hawkes", "mark": "type"}}, links(excitation))


DESIGNS: dict[str, System] = {
    "Poisson counts": held,
    "About 100 events": partial(held, rate=0.037),
    "Negative binomial counts, variance m + m²": partial(held, rate=5, gamma=1),
    "The same with m + m²/2, in 200 rows": partial(held, rows=200, rate=5, gamma=0.5),
    "A hidden covariate": partial(held, rate=3, hidden=0.5),
    "The same, and all have a memory of 40 rows": partial(held, rate=3, hidden=0.3, memory=40),
    "Covariates move between rows, memory 4 rows": partial(moving, memory=4),
    "A ring of 4 types, 2,400 events": partial(cascades, excitation=0.5 * RING, horizon=1000),
    "The same, 240 events": partial(cascades, excitation=0.5 * RING, horizon=100),
    "No excitation": partial(cascades, excitation=0 * RING, horizon=500),
    "Branching ratio 0.9": partial(cascades, excitation=0.45 * (RING + np.eye(4)), horizon=300),
    "The ring, times rounded to 1/β": partial(cascades, excitation=0.5 * RING, horizon=2000, tick=0.5),
}


def main(runs: int) -> None:
    for name, design in DESIGNS.items():
        for scheme in ["auto", "euler"] if "move" in name or "rounded" in name else ["auto"]:
            found = measure(design, runs, scheme=scheme)
            cells = [
                "–" if np.isnan(share) else f"{share:.1%}" for share in (found.false_runs, found.recall, found.coverage)
            ]
            print(f"| {name if scheme == 'auto' else 'The same with `euler`'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
