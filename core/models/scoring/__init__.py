"""The likelihood of any fitted diffusion on any rows, with its residuals and states."""

from driftfit.core.models.scoring.diffusion import score, warm_up

__all__ = ["score", "warm_up"]
