"""The quantities that a request derives from the coefficients."""

from collections.abc import Callable, Mapping

import numpy as np

from driftfit.core.arrays import Mask, Matrix, Vector
from driftfit.core.errors import InputError
from driftfit.core.formulas import Formula, evaluator, quote, walk
from driftfit.core.formulas.tree import node
from driftfit.core.inference.draws import Draws, figure, normal_scores
from driftfit.core.process.derived import derived_formula
from driftfit.core.result.base import Figure, Quantity, listing
from driftfit.core.result.fit import Noise

_DRAWS = 20_000
_HALVINGS = 40
# A value that is so many times further off than it was a millionth of the way back is on its way to infinity.
_BACK, _SOARING = 1e-6, 1.5
_UNBOUNDED = "The data set it no limit, since what it divides by may be zero."


def derived(
    texts: Mapping[str, str], draws: Draws, values: Mapping[int, float], noise: Noise | None
) -> dict[str, Figure]:
    """`values` are those of the best model, by parameter."""
    refit, parameters = draws.average.refit, draws.average.evidence.pilot.parameters
    formulas = {label: derived_formula(text) for label, text in texts.items()}
    sigmas = {f"sigma({quote(name)})": each for name, each in (noise.sigma if noise else {}).items()}
    names = [*dict.fromkeys(name for each in formulas.values() for name in each.names)]
    try:
        places = {name: parameters.index_of(name, "derived") for name in names if name not in sigmas}
    except InputError as error:
        raise InputError(f"{error} Put a name with a product or a power in backticks.") from None
    indices, drawn = draws.of(np.array([*places.values()], np.int64), _DRAWS)
    rows, rng = dict(zip(indices.tolist(), drawn, strict=True)), np.random.default_rng(1)
    known = {name: (values.get(index, 0.0), rows.get(index, np.zeros(_DRAWS))) for name, index in places.items()}
    known |= {name: (sigmas[name].estimate, _scales(sigmas[name], rng)) for name in names if name in sigmas}
    # A term that is unlikely may be merely weak. As for a candidate, the interval also holds what it would be if true.
    evidence = draws.average.evidence
    lacking = {name: index for name, index in places.items() if not values.get(index) and evidence.candidates[index]}
    scores = normal_scores(len(lacking), _DRAWS, rng)
    if_true = {
        name: evidence.means[at] + evidence.errors[at] * own
        for (name, at), own in zip(lacking.items(), scores, strict=True)
    }
    if_true = {
        name: np.clip(each, parameters.lower[places[name]], parameters.upper[places[name]])
        for name, each in if_true.items()
    }
    reasons = {name: refit.no_interval.get(index) for name, index in places.items()}
    found = {}
    for label, formula in formulas.items():
        own = formula.names
        doubts = (reasons[name] if name in reasons else sigmas[name].reason for name in own)
        centre, doubt = np.array([known[name][0] for name in own]).reshape(-1, 1), next(filter(None, doubts), None)
        laws = [[known[name][1] for name in own], [if_true.get(name, known[name][1]) for name in own]]
        found[label] = _figure(formula, centre, np.reshape(laws, (2, -1, _DRAWS)), draws.level, doubt)
    return found


def _scales(sigma: Quantity, rng: np.random.Generator) -> Matrix:
    relative = (sigma.std_error or 0.0) / sigma.estimate if sigma.estimate else 0.0
    return np.asarray(sigma.estimate * np.exp(relative * normal_scores(1, _DRAWS, rng)[0]))


@np.errstate(all="ignore")
def _figure(formula: Formula, centre: Matrix, laws: Matrix, level: float, doubt: str | None) -> Figure:
    """The interval holds those of both `laws`. Where the best model leaves it undefined, others may set a limit."""
    evaluate, points = evaluator([formula, *_divisors(formula)]), np.hstack([*laws])

    def at(points: Matrix) -> Matrix:
        named = dict(zip(formula.names, points, strict=True))
        return np.array([np.broadcast_to(each, points.shape[1]) for each in evaluate(named)])

    estimate, is_defined, reason = float(at(centre)[0, 0]), np.isfinite(at(points)[0]), None
    if not np.isfinite(estimate):
        zeros = [name for name, value in zip(formula.names, centre[:, 0], strict=True) if not value]
        estimate, reason = (
            np.nan,
            "The best model leaves it undefined" + f", as it lacks {listing(zeros)}" * bool(zeros) + ".",
        )
        centre = np.median(points[:, is_defined], axis=1, keepdims=True) if is_defined.any() else centre
    if doubt or not np.ptp(points, axis=1).any() or not np.isfinite(middle := float(at(centre)[0, 0])):
        return Figure(estimate=estimate, reason=reason or doubt or "None of its terms varies in any plausible model.")
    found = figure(middle, np.reshape(_up_to_edges(at, centre, points), (len(laws), -1)), level, _UNBOUNDED)
    return found.model_copy(update={"estimate": estimate, "std_error": None, "reason": reason}) if reason else found


def _up_to_edges(at: Callable[[Matrix], Matrix], centre: Matrix, points: Matrix) -> Vector:
    """A draw that lies past a pole, or outside the formula's domain, has the value at that edge.

    Otherwise a rate that may be zero would give a half-life whose interval runs through negative times.
    """
    best, found = at(centre), at(points)

    def is_inside(found: Matrix) -> Mask:
        return np.asarray(np.isfinite(found[0]) & (found[1:] * best[1:] > 0).all(axis=0))

    values, is_past = found[0], ~is_inside(found)
    moves, shares = (points - centre)[:, is_past], np.zeros(is_past.sum())
    for step in 0.5 ** np.arange(1, _HALVINGS + 1) if is_past.any() else ():
        shares += step * is_inside(at(centre + (shares + step) * moves))
    edge, near = (at(centre + each * shares * moves)[0] - best[0] for each in (1, 1 - _BACK))
    values[is_past] = best[0] + np.where(np.abs(edge) > _SOARING * np.abs(near), np.copysign(np.inf, edge), edge)
    return np.asarray(values)


def _divisors(formula: Formula) -> list[Formula]:
    """What changes its sign at a pole."""
    found = []
    for part in (part for part in walk([formula.tree]) if part.names):
        if part.operation == "reciprocal" or (part.operation == "power" and (part.operands[1].constant or 0) < 0):
            found.append(Formula(part.operands[0]))
        elif part.operation == "tan":
            found.append(Formula(node("cos", part.operands[0])))
    return found
