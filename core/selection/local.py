"""The search for a support where the loss of all candidates is known only near the latest fit.

The quadratic proposes supports, the best few are refitted on the true loss, and the quadratic is made afresh at the
winner. This repeats until the support stays.
"""

import numpy as np

from driftfit.core.arrays import Indices, Vector
from driftfit.core.errors import NoFitError
from driftfit.core.models.contract import LocalPilot, Pilot
from driftfit.core.selection.error_control import normal_threshold
from driftfit.core.selection.penalties import Lasso
from driftfit.core.selection.problem import ridge, standardize
from driftfit.core.selection.screening import screen
from driftfit.core.selection.verification import indices_of, positions_of
from driftfit.core.spec.estimator import Estimator

_MOST_MOVES, _MOST_REFITS = 12, 4
# Terms that are missing swell the noise, so a quadratic understates what they would gain, but not by this much.
_UNDERSTATED = 4.0
_BREAKS_DOWN = "The filter breaks down from every start. Lower `polynomial`, or check the `terms`."


def searched(pilot: LocalPilot, estimator: Estimator, ceiling: float = np.inf) -> LocalPilot:
    """Gives up once the `criterion` is not heading below the `ceiling`."""
    charges, ends = _charge(pilot, estimator) * pilot.parameters.factors, list[LocalPilot]()
    for start in pilot.starts():
        if start.deviance < np.inf:
            ends.append(_descent(start, charges, ends))
    if not ends:
        raise NoFitError(_BREAKS_DOWN)
    best = min(ends, key=lambda each: _score(each, charges))
    if (whole := best.on_all_rows(ceiling)) is not best:
        best = _descent(whole, charges, [], ceiling) if whole.deviance < np.inf else whole
    if _score(best, charges) >= ceiling:
        return best
    if best.deviance == np.inf:
        raise NoFitError(_BREAKS_DOWN)
    (shortlist,) = screen(best.loss, best.parameters, estimator)
    return best.listing(np.union1d(shortlist.listed, best.support))


def criterion(pilot: Pilot, estimator: Estimator) -> float:
    """The deviance, with the charge for each term where the pilot has chosen some."""
    if not isinstance(pilot, LocalPilot) or pilot.deviance == np.inf:
        return pilot.deviance
    charge = _charge(pilot, estimator)
    return _score(pilot, charge * pilot.parameters.factors) + charge * pilot.unselected_links


def _charge(pilot: Pilot, estimator: Estimator) -> float:
    """For one term, as under error control with `alpha` shared equally."""
    return float(normal_threshold(estimator.alpha / max(int(pilot.parameters.candidates.sum()), 1)) ** 2)


def _score(pilot: LocalPilot, charges: Vector) -> float:
    return pilot.deviance + float(charges[pilot.support].sum())


def _descent(pilot: LocalPilot, charges: Vector, ends: list[LocalPilot], ceiling: float = np.inf) -> LocalPilot:
    """It stops where an earlier descent has ended."""
    tried = {pilot.support.tobytes()}
    for _ in range(_MOST_MOVES):
        for end in ends:
            if np.array_equal(end.support, pilot.support) and end.deviance < pilot.deviance + 1:
                return end
        best = pilot
        for support, promised in _proposals(pilot, charges, tried)[:_MOST_REFITS]:
            least = _score(best, charges)
            if promised >= least or least - _UNDERSTATED * (least - promised) > ceiling:
                break
            tried.add(support.tobytes())
            rival = pilot.around(support, least - charges[support].sum())
            best = rival if _score(rival, charges) < least else best
        if best is pilot:
            break
        pilot = best
    return pilot


def _proposals(pilot: LocalPilot, charges: Vector, tried: set[bytes]) -> list[tuple[Indices, float]]:
    """New supports, best first, each with the score that the quadratic promises."""
    (block,), (problem,) = pilot.loss, standardize(pilot.loss, pilot.parameters.factors)
    own = positions_of(problem, pilot.support)
    first = ridge(problem)
    found = Lasso.on(problem, 1.0, 1.0, first, False).supports(np.sqrt(charges[problem.indices]), [own])
    here = pilot.estimate[block.indices]
    origin = problem.restore(np.zeros(len(first)))
    # The candidates' scores count from the fit of the forced terms alone.
    rise = float(2 * (origin - here) @ (block.hessian @ (origin + here) / 2 - block.target))
    proposals = [(indices_of(problem, each), pilot.deviance + rise + each.score) for each in found]
    return [each for each in proposals if each[0].tobytes() not in tried]
