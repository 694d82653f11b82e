"""Diffusions whose drift and noise are formulas, fitted by quasi-likelihood."""

from driftfit.core.models.sde.model import read
from driftfit.core.models.sde.writing import as_simulation, to_simulate, write

__all__ = ["as_simulation", "read", "to_simulate", "write"]
