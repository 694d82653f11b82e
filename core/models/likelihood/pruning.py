"""What is taken out of the full model before its quadratic is formed, on the evidence of the true loss."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from driftfit.core.arrays import Mask, Vector
from driftfit.core.models.likelihood.solution import Solution
from driftfit.core.models.likelihood.space import Space
from driftfit.core.spec.estimator import Estimator

Without = Callable[[Solution, Mask], Solution]
"""The refit with these parameters at zero too."""

_CLEAR = 3.0
_AIC_CHARGE = 2.0
# A parameter is mimicked by a term that cuts its Wald statistic this many times.
_MIMICKED = 5.0


def without_redundant(full: Solution, space: Space, without: Without) -> Solution:
    """Sets to zero the undetermined parameters that the model does as well without."""
    for index in np.flatnonzero(full.undetermined & ~space.nonzero & ~space.structure.dependants):
        if full.free[index]:
            smaller = without(full, np.arange(len(full.free)) == index)
            full = smaller if _deviance(smaller) <= _deviance(full) + 2e-3 else full
    return full


def without_mimics(
    full: Solution, space: Space, without: Without, estimator: Estimator, tries: Mapping[int, float]
) -> Solution:
    """Decides between each doubtful term with a shape of its own, such as b·tanh(k·y), and the terms that it mimics.

    The shape bends to wherever the term stands in for others, and the quadratic at such a point misjudges them all.
    `tries` says, for a parameter that was found by a search such as a frequency, among how many values.
    """
    spoken_for = np.isin(space.names, [*estimator.keep, *estimator.weights])
    tested = space.allowed & ~(space.nonzero | space.unpenalized | space.structure.shapes | spoken_for)
    terms = list(_shaped_terms(space, tries))
    # A factor such as a in a·(m - x) takes others with it, and is not what a term mimics.
    removable = tested & ~np.isin(np.arange(len(tested)), list(space.structure.dependants_of))
    for term in terms:
        removable |= term.factors & tested

    def charge(size: int) -> float:
        if estimator.tuning not in ("error_control", "fdr"):
            return _AIC_CHARGE * size
        return float(special.chdtri(size, estimator.alpha / tested.sum()))

    for term in terms:
        factors, own, squares = term.factors & full.free, (term.factors | term.shape) & full.free, _wald(full)
        if not factors.any() or not tested[factors].all():
            continue
        cost = charge(int(own.sum())) + 2 * np.log(term.tries)
        # Standard errors know nothing of a rival that is held still or rests on its bound.
        if (
            not (full.undetermined | full.on_bound).any()
            and squares[own].min() > _CLEAR**2
            and squares[factors].max() > 2 * cost
        ):
            continue
        absent = without(full, factors)
        mimicked = removable & (_wald(absent) > np.maximum(_CLEAR**2, _MIMICKED * squares))
        options = [absent, full]
        if mimicked.any():
            # To replace plainer terms, its shape must earn its place as they do.
            cost = charge(1) * own.sum() + 2 * np.log(term.tries)
            options.append(without(full, mimicked))
        scores = [
            _deviance(each) + charge(1) * each.free[mimicked].sum() + cost * each.free[factors].any()
            for each in options
        ]
        full = options[int(np.argmin(scores))]
    return full


@dataclass(frozen=True)
class _Term:
    factors: Mask
    """With all of these at zero, the term is gone."""
    shape: Mask
    tries: float


def _shaped_terms(space: Space, tries: Mapping[int, float]) -> Iterator[_Term]:
    structure, places = space.structure, np.arange(len(space.names))
    for index, count in tries.items():
        # One frequency may serve several amplitudes, as in a·sin(w·t) + b·cos(w·t).
        slopes = [[formula.derivative(name).tree for formula in structure.formulas] for name in space.names]
        factors = structure.linear & [any(space.names[index] in slope.names for slope in row) for row in slopes]
        yield _Term(factors, ~factors & ~structure.effective(~factors), count)
    for factor, inside in structure.dependants_of.items():
        if not structure.linear[inside].all() and tries.keys().isdisjoint(inside.tolist()):
            yield _Term(places == factor, np.isin(places, inside), 1.0)


def _deviance(solution: Solution) -> float:
    return 2 * (solution.origin or solution).value if solution.converged else np.inf


def _wald(solution: Solution) -> Vector:
    """Each estimate's square over its variance; zero where it has none."""
    solution = solution.origin or solution
    squares, regular = np.zeros(len(solution.theta)), solution.regular
    squares[regular] = solution.theta[regular] ** 2 / solution.covariance.diagonal()
    return squares
