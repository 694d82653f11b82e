"""What a nonlinear family supplies."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np

from driftfit.core.arrays import Matrix, Vector


@dataclass(frozen=True)
class Expansion:
    """A negative log-likelihood near one point."""

    value: float
    gradient: Vector
    information: Matrix
    """Fisher's, or another stand-in for the Hessian that is never indefinite: the model's own variance of its score."""
    hessian: Matrix | None = None
    """None where it was not asked for, or is the information."""

    @property
    def is_finite(self) -> bool:
        second = 0.0 if self.hessian is None else self.hessian.sum()
        return bool(np.isfinite(self.value + self.gradient.sum() + self.information.sum() + second))


Outcome = Literal["converged", "plateau", "unfinished", "undefined"]


@dataclass(frozen=True)
class Optimum:
    """Where the search ended. On a `plateau` the loss has stopped falling although no minimum is in sight."""

    theta: Vector
    expansion: Expansion
    outcome: Outcome
    distance: float
    """The length of the next Newton step, in standard errors."""
    iterations: int


class Likelihood(ABC):
    """A negative log-likelihood of all the parameters. Where it is undefined it is ∞ or NaN, and raises nothing."""

    @abstractmethod
    def value(self, theta: Vector) -> float: ...

    @abstractmethod
    def expand(self, theta: Vector, exact: bool) -> Expansion:
        """`exact` asks for the Hessian too, which is needed only near an optimum."""

    @abstractmethod
    def scores(self, theta: Vector) -> Matrix:
        """The gradient's share from each consecutive batch of time (batches × parameters): some 10 to 5,000."""
