"""What a fitted drift does in the long run: its fixed points, their time scales, and the means."""

from driftfit.core.dynamics.modes import long_run

__all__ = ["long_run"]
