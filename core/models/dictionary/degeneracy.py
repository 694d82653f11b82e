"""Finds candidates that no amount of this data could estimate."""

import numpy as np
from scipy.linalg import lapack

from driftfit.core.arrays import Mask, Matrix, Vector
from driftfit.core.factorisation import unit_diagonal
from driftfit.core.models.dictionary.chunks import Regression
from driftfit.core.models.dictionary.sums import Sums

_EXACT = 1e-10
_DISTINCT = 1e-6
_ROUNDING = 1e-13


def degenerate_candidates(record: Regression, sums: Sums, wanted: Mask, kept: Mask) -> dict[int, str]:
    """By coefficient, why it is dropped. Of terms that repeat each other, a `kept` or else the first one stays."""
    layout = record.layout
    names, texts = layout.names, layout.terms.texts
    reasons: dict[int, str] = {}
    for state in np.flatnonzero(sums.squares == 0):
        own = layout.equations[state].indices[: layout.terms.common]
        reasons |= dict.fromkeys(own.tolist(), f"the column {layout.terms.states[state]} never changes")

    if layout.is_joint:
        gram = np.zeros((len(names), len(names)))
        for equation, part, square in zip(layout.equations, sums.grams, sums.squares, strict=True):
            gram[np.ix_(equation.indices, equation.indices)] += part / square if square else 0
        found = _redundant(gram, np.zeros(len(gram)), wanted, kept, sums.steps * len(layout.equations))
        reasons |= {j: _reason([names[k] for k in others]) for j, others in found.items() if j not in reasons}
    else:
        noise = (_ROUNDING * record.centre[: layout.terms.common]) ** 2 * sums.duration
        patterns: dict[bytes, dict[int, list[int]]] = {}
        for equation in layout.equations:
            own_wanted, own_kept = wanted[equation.indices], kept[equation.indices]
            if (key := own_wanted.tobytes() + own_kept.tobytes()) not in patterns:
                patterns[key] = _redundant(sums.grams[0], noise, own_wanted, own_kept, sums.steps)
            for row, others in patterns[key].items():
                reasons.setdefault(int(equation.indices[row]), _reason([texts[k] for k in others]))
    return {index: reason for index, reason in sorted(reasons.items()) if wanted[index]}


def _reason(others: list[str]) -> str:
    if not (others := [name for name in others if name != "1"]):
        return "it does not vary in the data"
    shown = ", ".join(others[:6]) + ", …" * (len(others) > 6)
    relation = "multiple" if len(others) == 1 else "combination"
    return f"in the data it is an exact {relation} of {shown}, so its effect is counted there"


def _redundant(gram: Matrix, noise: Vector, wanted: Mask, kept: Mask, steps: int) -> dict[int, list[int]]:
    """Terms that are combinations of earlier ones, each with those it is made of.

    A dictionary that fades into singularity, or has more terms than the record has steps, can still have a sparse
    answer. There only terms that repeat a single other one are redundant.
    """
    varies = gram.diagonal() > noise
    found: dict[int, list[int]] = {int(row): [] for row in np.flatnonzero(wanted & ~varies)}
    order = np.flatnonzero(wanted & varies)
    order = order[np.argsort(~kept[order], kind="stable")]
    correlation, _ = unit_diagonal(gram[np.ix_(order, order)])

    repeats = np.tril(correlation**2 > 1 - _EXACT, -1)
    for place in np.flatnonzero(repeats.any(axis=1)):
        found[int(order[place])] = [int(order[repeats[place].argmax()])]
    places = np.flatnonzero(~repeats.any(axis=1))
    while len(places):
        factor, failed_at = lapack.dpotrf(correlation[np.ix_(places, places)], lower=True)
        rests = np.append(factor.diagonal()[: failed_at - 1] ** 2, 0) if failed_at else factor.diagonal() ** 2
        first = int((rests < _DISTINCT).argmax())
        if rests[first] >= _EXACT or first >= steps / 2:
            break
        loadings = lapack.dpotrs(factor[:first, :first], correlation[places[:first], places[first]], lower=True)[0]
        found[int(order[places[first]])] = order[places[:first][np.abs(loadings) > 1e-3]].tolist()
        places = np.delete(places, first)
    return found
