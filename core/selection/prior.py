"""What the user and the model say about terms before the data are seen."""

import numpy as np

from driftfit.core.arrays import Vector
from driftfit.core.loss import Parameters
from driftfit.core.spec.estimator import Estimator


def penalty_factors(parameters: Parameters, estimator: Estimator) -> Vector:
    """A factor on each parameter's penalty. Zero forces it in, and infinity out."""
    factors = np.ones(len(parameters.names))
    for name, weight in estimator.weights.items():
        factors[parameters.index_of(name, "weights")] = weight
    if estimator.fixed_penalty is None:
        factors[parameters.constant | parameters.required] = 0
    factors[parameters.unpenalized] = 0
    factors[[parameters.index_of(name, "keep") for name in estimator.keep]] = 0
    factors[[parameters.index_of(name, "exclude") for name in estimator.exclude]] = np.inf
    return factors
