"""An estimate θ̃ and its covariance Σ from another program, as the loss ½(θ - θ̃)ᵀΣ⁻¹(θ - θ̃)."""

from driftfit.core.models.quadratic.model import read

__all__ = ["read"]
