"""How a dictionary's residuals respond to the changes of its inputs, on the sampled steps."""

from collections.abc import Sequence

import numpy as np

from driftfit.core.arrays import Vector
from driftfit.core.extensions.held_inputs import Responses
from driftfit.core.models.dictionary.scores import Passes
from driftfit.core.sampling.steps import persistence


def acting_inputs(passes: Passes) -> list[str]:
    """Those in the fitted drift that change in some sampled step. Of the others there is nothing to learn."""
    terms, residuals = passes.layout.terms, passes.residuals
    if len(terms.columns) == len(terms.states):
        return []
    used = {column for row in np.unique(passes.trial.drift_rows).tolist() for column in terms.columns_of(row)}
    present = ~np.isnan(residuals.sampled_residuals[0, :-1])
    inputs = (column for column in sorted(used) if column >= len(terms.states))
    return [terms.columns[column] for column in inputs if np.diff(residuals.sampled_columns[column])[present].any()]


def input_responses(passes: Passes, inputs: Sequence[str]) -> tuple[Responses, Vector]:
    """Each equation adds its share, in units of its own noise."""
    terms, residuals, size = passes.layout.terms, passes.residuals, len(inputs)
    steps = np.flatnonzero(~np.isnan(residuals.sampled_residuals[0, :-1]))
    start, later = (residuals.sampled_columns.take(steps + shift, axis=1) for shift in (0, 1))
    time, root = residuals.sampled_time[steps], np.sqrt(np.diff(residuals.sampled_time)[steps])
    columns = [terms.columns.index(name) for name in inputs]
    score, (curvature, variance) = np.zeros(size), np.zeros((2, size, size))
    for state, residual in enumerate(residuals.sampled_residuals[:, steps]):
        rows, values = passes.layout.drift(state, passes.theta)
        owners = [terms.columns_of(row) for row in rows.tolist()]
        own = [place for place, column in enumerate(columns) if any(column in each for each in owners)]
        if not own or not residual.any():
            continue
        features = np.array([terms.term(row, start, time) for row in rows.tolist()])
        changes = np.zeros((len(own), len(steps)))
        for change, column in zip(changes, (columns[place] for place in own), strict=True):
            moved = start.copy()
            moved[column] = later[column]
            for place in (place for place, each in enumerate(owners) if column in each):
                change += values[place] * (terms.term(rows[place], moved, time) - features[place]) / 2
        slopes = np.vstack([features, changes]) * root / np.sqrt(np.mean(residual**2))
        residual = residual / np.sqrt(np.mean(residual**2))
        weighted = slopes * residual
        found = Responses.beyond(len(rows), slopes @ residual, slopes @ slopes.T, weighted @ weighted.T)
        score[own] += found.score
        curvature[np.ix_(own, own)] += found.curvature
        variance[np.ix_(own, own)] += found.variance
    # The residuals already lack the share of those that the scheme interpolates.
    score += curvature @ [name not in passes.scheme.held for name in inputs]
    memory = [persistence(start[column], later[column] - start[column]) for column in columns]
    return Responses(score, curvature, variance), np.array(memory)
