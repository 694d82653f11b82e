"""Whether the step is short enough for the fitted dynamics."""

import numpy as np

from driftfit.core.arrays import Indices, Vector
from driftfit.core.models.dictionary.estimation import Round

# Beyond this many relaxation times in a step, almost nothing of the last row is left in the next.
_MOST_RELAXATIONS = 2.0
_LARGEST_TRUNCATION = 0.1
_NEGLIGIBLE_TRUNCATION = 1e-4


def truncation_shares(latest: Round) -> Vector:
    """For each equation, the share of its residual variance that a higher rule would change."""
    totals = latest.evidence.residuals.totals
    return totals[:, 2] / np.maximum(totals[:, 0], 1e-300)


def unresolved_equations(latest: Round, support: Indices, step: float) -> dict[int, str]:
    """By equation, why none of its intervals would be honest, and what would help."""
    evidence = latest.evidence
    layout, residuals = evidence.layout, evidence.residuals
    if evidence.scheme.order == 1:
        return {}
    total, square, change = residuals.term_totals.T
    variance = square - total**2 / residuals.steps
    # Measurement noise also lowers a term's autocorrelation, but does no harm once the multiplier is lagged.
    forgetful = (change > 2 * variance * (1 - np.exp(-_MOST_RELAXATIONS))) & (change > 0) & (evidence.scheme.lag == 0)
    # With hardly any noise truncation is all the residual there is, and harmless if it is tiny beside the increments.
    truncated = (truncation_shares(latest) > _LARGEST_TRUNCATION) & (
        residuals.totals[:, 2] > _NEGLIGIBLE_TRUNCATION * evidence.sums.squares
    )
    remedy = 'Sample more often. If the data are a chain in discrete time, `scheme: "euler"` fits that chain.'
    reasons = {}
    for state, equation in enumerate(layout.equations):
        name = layout.terms.states[state]
        rows = equation.rows[equation.positions_of(support)]
        if truncated[state] or latest.rates[state] * step > _MOST_RELAXATIONS:
            reasons[state] = f"The step is too long for the dynamics of {name}: truncation outweighs noise. {remedy}"
        elif forgetful[rows].any():
            term = layout.terms.texts[rows[forgetful[rows]][0]]
            reasons[state] = f"The term {term} in the drift of {name} changes wholly within one step. {remedy}"
    return reasons
