"""Whether the step is short enough for the fitted dynamics."""

import numpy as np

from driftfit.core.models.dictionary.estimation import Round
from driftfit.core.models.dictionary.scores import LARGE_TRUNCATION, LEAST_PERSISTENCE, Passes

_LARGEST_PREDICTABLE_TRUNCATION = 0.01
# More than the highest rule makes of noise alone.
_WILD_TRUNCATION = 2.5
_NEGLIGIBLE_TRUNCATION = 1e-4
_STIFF_SHARES = 0.03, 0.99
_MEMORYLESS = "changes wholly within one step."
_REMEDY = 'Sample more often. If the data are a chain in discrete time, `scheme: "euler"` fits that chain.'
_HELD = 'Sample more often. If the input is held through each step, `scheme: "euler"` fits its effect over one step.'


def unresolved_equations(latest: Round) -> dict[int, str]:
    """By equation, why none of its intervals would be honest, and what would help."""
    passes = latest.passes
    layout, residuals = passes.layout, passes.residuals
    if passes.scheme.order == 1:
        return {}
    biases = np.repeat([each.truncation for each in latest.scored], len(layout.blocks[0]))
    shares = residuals.truncation_shares
    predictable = (shares > LARGE_TRUNCATION) & (biases > _LARGEST_PREDICTABLE_TRUNCATION * residuals.steps)
    # With hardly any noise truncation is all the residual there is, and harmless if tiny beside the increments.
    sizeable = residuals.totals[:, 2] > _NEGLIGIBLE_TRUNCATION * passes.sums.squares
    truncated = (predictable | (shares > _WILD_TRUNCATION)) & sizeable
    truncated |= np.repeat([each.is_gross for each in latest.scored], len(layout.blocks[0]))
    terms, reasons = layout.terms, {}
    drifts = [layout.drift(state, passes.theta)[0] for state in range(len(layout.equations))]
    for state, (name, rows) in enumerate(zip(terms.states, drifts, strict=True)):
        memoryless = rows[passes.memoryless_terms[rows]].tolist()
        if held := [row for row in memoryless if max(terms.columns_of(row), default=0) >= len(drifts)]:
            reasons[state] = f"The term {terms.texts[held[0]]} in the drift of {name} {_MEMORYLESS} {_HELD}"
        elif truncated[state] or passes.persistence[state] < LEAST_PERSISTENCE:
            reasons[state] = f"The step is too long for the dynamics of {name}: truncation outweighs noise. {_REMEDY}"
        elif memoryless:
            reasons[state] = f"The term {terms.texts[memoryless[0]]} in the drift of {name} {_MEMORYLESS} {_REMEDY}"
    unresolved, spiky = len(reasons), set(np.flatnonzero(truncated).tolist())
    for state, rows in enumerate(drifts if spiky else []):
        if drivers := spiky & {column for row in rows.tolist() for column in terms.columns_of(row)}:
            driver = terms.states[min(drivers)]
            reasons.setdefault(state, f"The step is too long for {driver}, which drives this column. {_REMEDY}")
    if 2 * unresolved > len(drifts):
        # What seems slow may only be following a slow mode of columns whose links to it cannot be seen.
        unseen = f"The step is too long for most columns, so their effects on the others are unknown. {_REMEDY}"
        reasons = dict.fromkeys(range(len(drifts)), unseen) | reasons
    # A drift that is too fast everywhere is judged above, equation by equation.
    if _STIFF_SHARES[0] < residuals.fast_steps[1] / residuals.steps < _STIFF_SHARES[1]:
        stiff = f"The drift is too fast for the step in many of the states that the record visits. {_REMEDY}"
        reasons = dict.fromkeys(range(len(drifts)), stiff) | reasons
    for state in _coarsely_rounded(passes):
        reasons[state] = (
            f"{terms.states[state]} is rounded to more than it moves in a step, so its errors last from row to row."
            " Keep only every few rows."
        )
    return reasons


def _coarsely_rounded(passes: Passes) -> list[int]:
    """Columns that mostly stand still, and whose residuals echo over two steps, which the lag does not undo."""
    if not passes.scheme.lag:
        return []
    residuals = np.nan_to_num(passes.residuals.sampled_residuals)
    still = (np.diff(passes.residuals.sampled_columns[: len(residuals)]) == 0).mean(axis=1) > 0.5
    products = residuals[:, 2:] * residuals[:, :-2]
    echoing = products.sum(axis=1) < -1.5 * np.linalg.norm(products, axis=1)
    return [int(state) for state in np.flatnonzero(still & echoing)]
