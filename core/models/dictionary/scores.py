"""From the second pass's sums to each block's estimating equations, with the variance that their score really has."""

from dataclasses import dataclass

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector
from driftfit.core.loss import Block
from driftfit.core.models.dictionary.layout import Layout
from driftfit.core.models.dictionary.residuals import Probe, Residuals
from driftfit.core.models.dictionary.scheme import Scheme
from driftfit.core.models.dictionary.sums import Sums
from driftfit.core.models.score_variance import ScoreVariance, inverse_root, score_variance


@dataclass(frozen=True)
class Evidence:
    """Both passes under one scheme. Residuals are those of `theta`."""

    layout: Layout
    scheme: Scheme
    sums: Sums
    theta: Vector
    probe: Probe
    residuals: Residuals
    batch_length: int

    def standardized_residuals(self) -> Matrix:
        """The sampled residuals, each over the size of the noise where it arose."""
        residuals = self.residuals.sampled_residuals.copy()
        for state, (knots, sigmas) in self.scheme.noise_shapes.items():
            residuals[state] /= np.interp(self.residuals.sampled_columns[state], knots, sigmas)
        return residuals


@dataclass(frozen=True)
class Scored:
    """Estimating equations c - Aθ = 0 for a block's shortlist."""

    indices: Indices
    design: Matrix
    target: Vector
    variance: ScoreVariance
    """It includes the truncation error."""
    scores: Matrix
    """Terms × batches."""
    feedback: Vector
    dof: float
    truncation: float
    """The squared size of the quadrature rule's bias, in standard errors."""

    def quadratic(self) -> Block:
        whitened = self.variance.inverse_root @ self.design
        target = self.variance.inverse_root @ self.target @ whitened
        return Block(self.indices, whitened.T @ whitened, target, 1.0, self.dof, self.feedback)


def score_block(
    evidence: Evidence, states: range, indices: Indices, variances: Vector, dof: float, rate: float
) -> Scored:
    """Adds the equations of these states, each over its noise variance, which is known with `dof` degrees of freedom.

    `rate` is how fast the drift acts, from which the truncation error of steps that no higher rule reaches is guessed.
    """
    layout, scheme, residuals, size = evidence.layout, evidence.scheme, evidence.residuals, len(indices)
    gram, design = np.zeros((2, size, size))
    scores = np.zeros((size, residuals.along_scores.shape[1]))
    truncation, comovement, change, square = np.zeros((4, size))
    for state in states:
        equation, panel, listed = layout.equations[state], layout.panel_of(state), evidence.probe.listed(state)
        own, share = equation.positions_of(indices), 1 / variances[state]
        places = np.searchsorted(indices, equation.indices[own])
        if state in scheme.noise_shapes:
            own_gram, own_design = residuals.weighted[f"weighted_{state}"]
        else:
            own_gram, own_design = (
                each[panel][own[:, None], own] for each in (evidence.sums.grams, evidence.sums.designs)
            )
        gram[places[:, None], places] += share * own_gram
        design[places[:, None], places] += share * own_design
        scores[places] += share * residuals.along_scores[listed]
        truncation[places] += share * residuals.truncations[listed]
        comovement[places] += share * residuals.comovements[listed]
        change[places] += share * residuals.term_totals[equation.rows[own], 2]
        square[places] += share * residuals.products[state, state]
    theta = evidence.theta[indices]
    target = scores.sum(axis=1) + design @ theta
    feedback = np.abs(comovement) / np.sqrt(np.maximum(change * square, 1e-300))

    if scheme.order == 1:
        variance = ScoreVariance(gram, inverse_root(gram), np.inf)
        bias = float(((variance.inverse_root @ truncation) ** 2).sum())
        return Scored(indices, design, target, variance, scores, feedback, dof, bias)

    # The overlap of neighbouring residuals is slight, so long batches hide it. That of measurement noise is not.
    overlaps = scheme.lag > 0 or evidence.batch_length < 4 * scheme.memory
    memory = -(-scheme.memory // evidence.batch_length) if overlaps else 0
    variance = score_variance(scores.T, gram, np.count_nonzero(theta), memory)
    unchecked = rate**2 / 12 * residuals.step_cubes[1] / residuals.duration
    bias = float(((variance.inverse_root @ (truncation + unchecked * design @ theta)) ** 2).sum())
    # The next rule gives the size of the bias better than its direction, so every direction is widened by it.
    dof = 1 / max(1 / dof + 1 / variance.dof, 1e-300)
    return Scored(indices, design, target, variance.scaled(1 + bias), scores, feedback, dof, bias)
