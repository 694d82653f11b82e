"""First estimates, from which adaptive weights come. All are in the standard form's units."""

import numpy as np

from driftfit.core.arrays import Vector
from driftfit.core.selection.problem import Problem


def maximum_likelihood(problem: Problem) -> Vector:
    """The unpenalised minimiser; the shortest one where there are many."""
    values, vectors = problem.geometry.spectrum
    estimate: Vector = vectors @ (problem.target @ vectors / values)
    return estimate


def standard_errors(problem: Problem) -> Vector:
    """Those of the maximum likelihood estimate."""
    values, vectors = problem.geometry.spectrum
    errors: Vector = np.sqrt(vectors**2 @ (1 / values))
    return errors


def ridge(problem: Problem) -> Vector:
    """The ridge estimate, with the strength that has the highest marginal likelihood."""
    values, vectors = problem.geometry.spectrum
    rotated = problem.target @ vectors
    strengths = np.geomspace(1e-14, 1e2, 49)[:, None]
    evidence = (rotated**2 / (values + strengths) - np.log1p(values / strengths)).sum(axis=1)
    estimate: Vector = vectors @ (rotated / (values + strengths[evidence.argmax()]))
    return estimate


def marginal(problem: Problem) -> Vector:
    """The first paper's (3.4): each term's correlation with the increments, less the known part of the drift."""
    return problem.target
