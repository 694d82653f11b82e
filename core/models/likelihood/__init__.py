"""What the nonlinear families share: from a likelihood to its optimum, its quadratic losses and its refits."""

from driftfit.core.models.likelihood.balance import balanced_start, location_starts
from driftfit.core.models.likelihood.frequencies import frequency_starts, spectral_peaks
from driftfit.core.models.likelihood.model import LikelihoodModel
from driftfit.core.models.likelihood.newton import Optimum, minimize
from driftfit.core.models.likelihood.objective import Expansion, Likelihood
from driftfit.core.models.likelihood.solution import Solution, best_solution, solve
from driftfit.core.models.likelihood.space import Space, parameter_space
from driftfit.core.models.likelihood.starts import ranked_starts

__all__ = [
    "Expansion",
    "Likelihood",
    "LikelihoodModel",
    "Optimum",
    "Solution",
    "Space",
    "balanced_start",
    "best_solution",
    "frequency_starts",
    "location_starts",
    "minimize",
    "parameter_space",
    "ranked_starts",
    "solve",
    "spectral_peaks",
]
