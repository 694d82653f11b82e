"""Published polynomial systems, without process noise, and noisy records of them."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
from numpy.random import Generator

from benchmarks.systems import Case
from driftfit.core.arrays import Indices, Matrix, Vector

_NAMES = "xyzw"
_TERM = re.compile(r"([-+]?) *([\d.]*) *([xyzw]*)")
_SUBSTEPS = 50


@dataclass(frozen=True)
class Equations:
    """`drift` has one sum for each of x, y, z and w. A term is a number and then its factors, as in `2 xxy`."""

    drift: str
    dt: float
    starts: tuple[tuple[float, ...], ...]

    @cached_property
    def terms(self) -> list[tuple[int, str, float]]:
        sums = enumerate(self.drift.split(";"))
        parts = ((row, *term) for row, text in sums for term in _TERM.findall(text) if term[1] or term[2])
        return [
            (row, "".join(sorted(factors, key=_NAMES.index)), float(sign + (size or "1")))
            for row, sign, size, factors in parts
        ]

    @property
    def truth(self) -> dict[str, float]:
        def spelt(factors: str) -> str:
            return "*".join(name + f"^{power}" * (power > 1) for name, power in Counter(factors).items())

        return {f"{_NAMES[row]}:{spelt(factors)}": value for row, factors, value in self.terms if factors}

    @property
    def degree(self) -> int:
        """Offered to the fits: the system's own, and at least two."""
        return max(2, *(len(factors) for _, factors, _ in self.terms))

    def path(self, start: Vector, rows: int) -> Matrix:
        powers = np.array([[factors.count(name) for name in _NAMES[: len(start)]] for _, factors, _ in self.terms])
        weights = np.zeros((len(start), len(powers)))
        for place, (row, _, value) in enumerate(self.terms):
            weights[row, place] = value
        path: Matrix = _integrate(weights, powers, start, self.dt / _SUBSTEPS, rows)
        return path

    def short(self, rng: Generator, noise: float, outliers: float = 0.0) -> Case:
        """Two runs of 150 rows."""
        return self._case(rng, [self.path(np.array(start, float), 150) for start in self.starts], noise, outliers)

    def long(self, rng: Generator, noise: float, outliers: float = 0.0) -> Case:
        """One run of 3,000 rows on the attractor."""
        start = np.array(self.starts[0]) * rng.uniform(0.99, 1.01)
        return self._case(rng, [self.path(start, 3500)[500:]], noise, outliers)

    def _case(self, rng: Generator, runs: list[Matrix], noise: float, outliers: float) -> Case:
        """`noise` is a share of each column's spread. A share of the cells are `outliers`, by one to three spreads."""
        path = np.concatenate(runs)
        wild = (rng.random(path.shape) < outliers) * rng.choice([-1, 1], path.shape) * rng.uniform(1, 3, path.shape)
        path += path.std(axis=0) * (noise * rng.standard_normal(path.shape) + wild)
        table = {"run": np.repeat(np.arange(len(runs)), len(runs[0])), **dict(zip(_NAMES, path.T.copy(), strict=False))}
        request = {"data": {"dt": self.dt, "group": "run"}, "model": {"polynomial": self.degree}}
        return Case(table, request, self.truth)


@numba.njit(cache=True)
def _slope(weights: Matrix, powers: Indices, x: Vector) -> Vector:
    terms = np.ones(len(powers))
    for term in range(len(powers)):
        for column in range(len(x)):
            terms[term] *= x[column] ** powers[term, column]
    return weights @ terms


@numba.njit(cache=True)
def _integrate(weights: Matrix, powers: Indices, x: Vector, h: float, rows: int) -> Matrix:
    path = np.empty((rows, len(x)))
    for row in range(rows):
        path[row] = x
        for _ in range(_SUBSTEPS):
            first = _slope(weights, powers, x)
            second = _slope(weights, powers, x + h / 2 * first)
            third = _slope(weights, powers, x + h / 2 * second)
            x = x + h / 6 * (first + 2 * second + 2 * third + _slope(weights, powers, x + h * third))
    return path


ORDINARY = {
    "logistic growth": Equations("0.8 x - 0.01 xx", 0.07, ((5,), (130,))),
    "Allee effect": Equations("-x + 1.25 xx - 0.25 xxx", 0.03, ((1.3,), (0.8,))),
    "Landau": Equations("x - xxx", 0.04, ((0.1,), (-2,))),
    "fall with drag": Equations("9.81 - 0.004 xx", 0.12, ((0,), (90,))),
    "consecutive reactions": Equations("-x; x - 0.4 y", 0.06, ((2, 0), (0.5, 1.5))),
    "bimolecular reaction": Equations("-0.8 xy; -0.8 xy", 0.04, ((2, 1.2), (1, 2.5))),
    "enzyme kinetics": Equations("-x + xy + 0.5 y; x - xy - 1.5 y", 0.05, ((3, 0), (1, 0.9))),
    "damped oscillator": Equations("y; -4 x - 0.4 y", 0.07, ((1, 0), (-0.5, 3))),
    "cubic oscillator": Equations("-0.1 xxx + 2 yyy; -2 xxx - 0.1 yyy", 0.04, ((2, 0), (-0.5, 1))),
    "Lotka-Volterra": Equations("1.5 x - xy; -3 y + xy", 0.05, ((1, 1), (4, 2.5))),
    "logistic prey": Equations("2 x - 0.3 xx - xy; -y + 0.6 xy", 0.1, ((0.5, 0.5), (5, 2))),
    "competition": Equations("3 x - xx - 2 xy; 2 y - xy - yy", 0.04, ((0.2, 0.1), (2, 3))),
    "SIR": Equations("-0.5 xy; 0.5 xy - 0.15 y", 0.35, ((0.99, 0.01), (0.6, 0.1))),
    "SEIR": Equations("-0.8 xz; 0.8 xz - 0.3 y; 0.3 y - 0.15 z", 0.4, ((0.98, 0.01, 0.01), (0.6, 0.3, 0.02))),
    "virus dynamics": Equations("1 - 0.1 x - 0.2 xz; 0.2 xz - 0.5 y; 2 y - z", 0.15, ((10, 0, 0.1), (2, 3, 1))),
    "Van der Pol": Equations("y; -x + 2 y - 2 xxy", 0.08, ((0.2, 0), (-3, 2))),
    "Rayleigh": Equations("y; -x + y - 0.333 yyy", 0.1, ((0.2, 0), (-3, 2))),
    "Duffing": Equations("y; x - xxx - 0.25 y", 0.1, ((2, 0), (-0.5, 1.5))),
    "FitzHugh-Nagumo": Equations("x - 0.333 xxx - y + 0.5; 0.08 x - 0.064 y + 0.056", 0.35, ((-1, 1), (2.5, -0.5))),
    "Brusselator": Equations("1 - 4 x + xxy; 3 x - xxy", 0.1, ((1, 1), (2, 3))),
    "Sel'kov": Equations("-x + 0.08 y + xxy; 0.6 - 0.08 y - xxy", 0.15, ((0.3, 0.5), (1.5, 1.5))),
    "Schnakenberg": Equations("0.1 - x + xxy; 0.6 - xxy", 0.15, ((0.5, 0.5), (1.2, 1.6))),
    "Hopf normal form": Equations("0.5 x - y - xxx - xyy; x + 0.5 y - xxy - yyy", 0.07, ((0.1, 0), (-1.8, 1))),
    "laser": Equations("xy - x; 0.3 - 0.1 y - 0.1 xy", 0.25, ((0.2, 1), (5, 0.5))),
    "rigid body": Equations("-yz; xz; -0.51 xy", 0.1, ((0, 1, 1), (1.5, 0.5, 0.4))),
    "cylinder wake": Equations(
        "0.1 x - y - 0.1 xz; x + 0.1 y - 0.1 yz; -z + xx + yy", 0.15, ((0.3, 0, 1.5), (2, 0, 0))
    ),
}

CHAOTIC = {
    "Lorenz": Equations("-10 x + 10 y; 28 x - y - xz; xy - 2.667 z", 0.02, ((-8, 8, 27), (2, 3, 12))),
    "Rössler": Equations("-y - z; x + 0.2 y; 0.2 + xz - 5.7 z", 0.12, ((6, -6, 0.1), (-4, 3, 3))),
    "Chen": Equations("-35 x + 35 y; -7 x + 28 y - xz; xy - 3 z", 0.012, ((-10, 0, 37), (4, 5, 20))),
    "Lü": Equations("-36 x + 36 y; 20 y - xz; xy - 3 z", 0.015, ((-5, 2, 30), (8, 6, 12))),
    "Halvorsen": Equations(
        "-1.4 x - 4 y - 4 z - yy; -1.4 y - 4 z - 4 x - zz; -1.4 z - 4 x - 4 y - xx", 0.03, ((-5, 0, 0), (1, -3, 2))
    ),
    "Nosé-Hoover": Equations("y; -x + yz; 1 - yy", 0.1, ((0, 5, 0), (1, 1, 1))),
    "Sprott B": Equations("yz; x - y; 1 - xy", 0.12, ((0.5, 0.5, 0.5), (-2, 1, 1))),
    "Sprott F": Equations("y + z; -x + 0.5 y; xx - z", 0.12, ((0.1, 0.1, 0.1), (-1, -1, 2))),
    "Rucklidge": Equations("-2 x + 6.7 y - yz; x; yy - z", 0.08, ((1, 0, 4.5), (-4, 2, 9))),
    "Shimizu-Morioka": Equations("y; x - 0.75 y - xz; xx - 0.45 z", 0.2, ((0.5, 0.5, 0.2), (-1.2, 0.3, 1.5))),
    "Lorenz 84": Equations(
        "-0.25 x - yy - zz + 2; xy - 4 xz - y + 1; 4 xy + xz - z", 0.05, ((1, 1, 1), (-0.3, 1.5, -0.5))
    ),
    "Rikitake": Equations("-2 x + yz; -2 y + xz - 5 x; 1 - xy", 0.07, ((3, 1, 6), (-1, 1, 4))),
    "Genesio-Tesi": Equations("y; z; -x - 1.1 y - 0.44 z + xx", 0.15, ((0.1, 0.1, 0.1), (0.5, -0.2, 0))),
    "Arneodo": Equations("y; z; 5.5 x - 3.5 y - z - xxx", 0.08, ((0.5, 0.2, 0.2), (-2, 1, 1))),
    "Moore-Spiegel": Equations("y; z; -6 x + 14 y - z - 20 xxy", 0.03, ((0.1, 0, 0), (-1, 1, 2))),
    "Burke-Shaw": Equations("-10 x - 10 y; -y - 10 xz; 10 xy + 4.272", 0.02, ((0.6, 0, 0), (-1, 1, 1))),
    "Lorenz-Stenflo": Equations(
        "-2 x + 2 y + 1.5 w; 26 x - y - xz; xy - 0.7 z; -x - 2 w", 0.04, ((1, 1, 20, 1), (-3, 4, 30, 0))
    ),
}
