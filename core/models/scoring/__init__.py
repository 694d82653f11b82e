"""The likelihood of any fitted diffusion on any rows, with its residuals and states."""

from driftfit.core.models.scoring.diffusion import score

__all__ = ["score"]
