"""Events whose intensity follows recorded covariates."""

from driftfit.core.models.cox.model import read
from driftfit.core.models.cox.scoring import score
from driftfit.core.models.cox.writing import as_simulation, to_simulate, write

__all__ = ["as_simulation", "read", "score", "to_simulate", "write"]
