"""An interval for every candidate, selected or not, which tells "absent" from "unknown"."""

import numpy as np

from driftfit.core.arrays import Indices, Vector
from driftfit.core.factorisation import COLLINEAR, unit_diagonal
from driftfit.core.inference.coefficients import estimates
from driftfit.core.loss import MOST_REFITTED_PAIRS, Block
from driftfit.core.models.contract import Pilot, Refit
from driftfit.core.result.fit import Estimate
from driftfit.core.selection.screening import explaining_terms


def debiased(pilot: Pilot, refit: Refit, level: float) -> list[Estimate]:
    """The fit of all candidates at once where the record allows it, since that owes nothing to selection.

    Otherwise each candidate is fitted beside the support and the terms that explain it: double selection.
    """
    names, loss = pilot.parameters.names, pilot.loss
    sizes = [len(block.indices) for block in loss]
    roomy = all(block.dof > 2 * size for block, size in zip(loss, sizes, strict=True))
    if roomy and sum(size**2 for size in sizes) <= MOST_REFITTED_PAIRS:
        full = pilot.refit_all()
        indices = full.indices.tolist()
        reasons = [full.no_interval.get(index) for index in indices]
        bounds = np.column_stack([pilot.parameters.lower[indices], pilot.parameters.upper[indices]])
        labels = [names[index] for index in indices]
        return estimates(
            labels, full.estimate, full.std_error, full.dof, level, reasons, bounds if full.is_bounded else None
        )

    found: list[Estimate] = []
    explainers: dict[int, list[Indices]] = {}
    for block in loss:
        if id(block.hessian) not in explainers:
            explainers[id(block.hessian)] = explaining_terms(block)
        selected = np.flatnonzero(np.isin(block.indices, refit.indices))
        values, errors = _double_selection(block, selected, explainers[id(block.hessian)])
        shown = np.flatnonzero(~pilot.parameters.constant[block.indices])
        reason = next((refit.no_interval[i] for i in block.indices[selected].tolist() if i in refit.no_interval), None)
        labels = [names[index] for index in block.indices[shown].tolist()]
        found += estimates(labels, values[shown], errors[shown], block.dof, level, [reason] * len(shown))
    return found


def _double_selection(block: Block, selected: Indices, explainers: list[Indices]) -> tuple[Vector, Vector]:
    values, errors = np.zeros((2, len(explainers)))
    for term, own in enumerate(explainers):
        others = np.array(sorted({*selected.tolist(), *own.tolist()} - {term}), np.int64)
        correlation, scales = unit_diagonal(block.hessian[others[:, None], others])
        between = block.hessian[term, others] / scales
        loadings = np.linalg.solve(correlation + COLLINEAR * np.eye(len(others)), between)
        rest = block.hessian[term, term] - between @ loadings
        if rest > 100 * COLLINEAR * block.hessian[term, term]:
            values[term] = (block.target[term] - loadings @ (block.target[others] / scales)) / rest
            errors[term] = (rest * block.scale) ** -0.5
    return values, errors
