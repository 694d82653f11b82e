"""Coefficients drawn from all plausible models, each as often as it is likely."""

from collections.abc import Callable, Mapping

import numpy as np

from driftfit.core.arrays import Mask, Vector
from driftfit.core.factorisation import pivoted_root
from driftfit.core.forecasts.question import Question
from driftfit.core.result.base import Quantity, listing

Draws = dict[str, Vector]
"""By coefficient, a number for each draw."""

_REDRAWS = 20


def draw_values(
    question: Question, count: int, rng: np.random.Generator, admits: Callable[[Draws], Mask] | None = None
) -> Draws:
    """Normal under each model, but cut to what the process `admits`. One always refused becomes the estimate."""
    values = question.process.values
    roots = []
    for block in question.fit.details.covariances:
        places = [place for place, name in enumerate(block.names) if name in values]
        if places:
            root = pivoted_root(np.array(block.matrix)[np.ix_(places, places)])
            roots.append(([block.names[place] for place in places], root))
    others = [(each.share, each.names, np.array(each.draws)) for each in question.fit.details.alternatives]
    drawn_names = [name for names, _ in roots for name in names] + [name for _, names, _ in others for name in names]
    draws = {name: np.full(count, values[name]) for name in drawn_names}
    wanting = np.arange(count)
    for _ in range(_REDRAWS):
        fresh = {
            key: values[key] + error
            for names, root in roots
            for key, error in zip(names, root @ rng.standard_normal((root.shape[1], len(wanting))), strict=True)
        }
        for share, names, stored in others:
            is_other, rows = rng.random(len(wanting)) < share, stored[rng.integers(len(stored), size=len(wanting))]
            for key, drawn in zip(names, rows.T, strict=True):
                fresh[key] = np.where(is_other, drawn, fresh.get(key, values[key]))
        good = np.broadcast_to(admits(fresh) if admits else True, len(wanting))
        for key, drawn in fresh.items():
            draws[key][wanting[good]] = drawn[good]
        if not len(wanting := wanting[~good]):
            break
    return draws


def draw_factors(scale: Quantity, count: int, rng: np.random.Generator) -> Vector:
    """How far a positive quantity may be from its estimate, as log-normal factors."""
    relative = scale.std_error / scale.estimate if scale.std_error and scale.estimate else 0.0
    return np.exp(min(relative, 1.0) * rng.standard_normal(count))


def uncertainty_notes(question: Question, draws: Mapping[str, Vector]) -> list[str]:
    if not question.request.parameter_uncertainty:
        return ["The bands carry the noise alone: the coefficients are taken as exact."]
    is_averaged = bool(question.fit.details.alternatives)
    models = "They average over all plausible models." if is_averaged else "Terms left out count as zero."
    notes = [f"The bands carry the noise and the uncertainty of the fitted coefficients. {models}"]
    doubtful = [term.name for term in question.fit.result.coefficients if term.ci is None or term.name not in draws]
    if doubtful:
        notes.append(f"The fit cannot say how uncertain {listing(doubtful)} may be, so the bands may be too narrow.")
    return notes
