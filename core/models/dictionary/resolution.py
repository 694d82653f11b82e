"""Whether the step is short enough for the fitted dynamics."""

import numpy as np

from driftfit.core.arrays import Indices
from driftfit.core.models.dictionary.estimation import Round
from driftfit.core.models.dictionary.scores import LARGE_TRUNCATION, LEAST_PERSISTENCE

_LARGEST_PREDICTABLE_TRUNCATION = 0.01
_NEGLIGIBLE_TRUNCATION = 1e-4


def unresolved_equations(latest: Round, support: Indices) -> dict[int, str]:
    """By equation, why none of its intervals would be honest, and what would help."""
    evidence = latest.evidence
    layout, residuals = evidence.layout, evidence.residuals
    if evidence.scheme.order == 1:
        return {}
    total, square, change = residuals.term_totals.T
    variance = square - total**2 / residuals.steps
    # Measurement noise also lowers a term's autocorrelation, but does no harm once the multiplier is lagged.
    forgetful = (change > 2 * variance * (1 - LEAST_PERSISTENCE)) & (change > 0) & (evidence.scheme.lag == 0)
    biases = np.repeat([each.truncation for each in latest.scored], len(layout.blocks[0]))
    truncated = (
        (residuals.truncation_shares > LARGE_TRUNCATION)
        & (biases > _LARGEST_PREDICTABLE_TRUNCATION * residuals.steps)
        # With hardly any noise truncation is all the residual there is, and harmless if tiny beside the increments.
        & (residuals.totals[:, 2] > _NEGLIGIBLE_TRUNCATION * evidence.sums.squares)
    )
    truncated |= np.repeat([each.is_gross for each in latest.scored], len(layout.blocks[0]))
    remedy = 'Sample more often. If the data are a chain in discrete time, `scheme: "euler"` fits that chain.'
    reasons = {}
    for state, equation in enumerate(layout.equations):
        name = layout.terms.states[state]
        rows = equation.rows[equation.positions_of(support)]
        if truncated[state] or evidence.persistence[state] < LEAST_PERSISTENCE:
            reasons[state] = f"The step is too long for the dynamics of {name}: truncation outweighs noise. {remedy}"
        elif forgetful[rows].any():
            term = layout.terms.texts[rows[forgetful[rows]][0]]
            reasons[state] = f"The term {term} in the drift of {name} changes wholly within one step. {remedy}"
    if 2 * len(reasons) > len(layout.equations):
        # What seems slow may only be following a slow mode of columns whose links to it cannot be seen.
        unseen = f"The step is too long for most columns, so their effects on the others are unknown. {remedy}"
        return dict.fromkeys(range(len(layout.equations)), unseen) | reasons
    return reasons
