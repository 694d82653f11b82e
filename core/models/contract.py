"""What a model family is given, and what it supplies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import JsonValue

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.loss import Loss, Parameters
from driftfit.core.process import Process
from driftfit.core.process.fitted import Fitted
from driftfit.core.result.base import Check, Quantity
from driftfit.core.result.data import DataSummary
from driftfit.core.result.fit import Dropped, Noise, ResidualPlot, Series
from driftfit.core.runtime import Runtime
from driftfit.core.spec.fit import FitRequest
from driftfit.core.tables import Table

FOLDS = 5

Screen = Callable[[Loss, Parameters], list[tuple[Indices, Indices]]]
"""For each block, the positions of its clear terms, and of those together with all that are worth a closer look."""


@dataclass(frozen=True)
class Task:
    """A request with its data. `events` is the table that a Cox model's `events` names."""

    request: FitRequest
    table: Table | None
    runtime: Runtime
    screen: Screen
    events: Table | None = None
    wants_details: bool = True
    """Whether anyone will read a description's `series` and `process`."""


@dataclass(frozen=True)
class Refit:
    """The unpenalised fit on a support."""

    indices: Indices
    """The parameters that were fitted, ascending: the support, less any that it leaves without meaning."""
    estimate: Vector
    std_error: Vector
    covariance: Callable[[Indices], Matrix]
    """The joint covariance of the estimates at the given positions of `indices`."""
    dof: Vector | float = np.inf
    no_interval: Mapping[int, str] = field(default_factory=dict)
    """By parameter index: why no interval is honest, and what would help."""
    log_scale: Mask | None = None
    """Estimates that are scales: their intervals are symmetric in the logarithm, and zero is no hypothesis for them."""
    widening: Matrix | None = None
    """For each estimate, how many times further than Wald's its interval must reach, below and above."""


@dataclass(frozen=True)
class FitDescription:
    """A fitted model in its family's own terms."""

    equations: list[str]
    diagnostics: dict[str, Check] = field(default_factory=dict)
    settings: dict[str, JsonValue] = field(default_factory=dict)
    noise: Noise | None = None
    derived: dict[str, Quantity] = field(default_factory=dict)
    dropped: list[Dropped] = field(default_factory=list)
    data: DataSummary | None = None
    series: list[Series] = field(default_factory=list)
    residuals: list[ResidualPlot] = field(default_factory=list)
    fitted: Fitted | None = None


class Model(ABC):
    """A family's model of one dataset. Its losses leave out the coefficients in the request's `exclude`."""

    process: Process
    parameters: Parameters

    loss: Loss
    """The papers' loss over all candidates: for a nonlinear model, the Hessian at its optimum θ̃, with b = Hθ̃."""

    calibrated_loss: Loss
    """The same with the score's actual variance, for error control. It may leave out hopeless candidates."""

    penalty_scale: float = 0.5
    """A fixed λ minimises `loss + penalty_scale · λ Σ wⱼ|θⱼ|^q`. The second paper's objective is twice the loss."""

    @abstractmethod
    def folds(self) -> Sequence[Loss]:
        """The loss of each of `FOLDS` batches of time, in the blocks of `loss`. They add up to about `loss`."""

    @abstractmethod
    def refit(self, support: Indices) -> Refit:
        """Minimises the true loss with all other parameters at zero."""

    @abstractmethod
    def describe(self, refit: Refit, reported: Vector) -> FitDescription:
        """Diagnostics of the refit, and equations with the `reported` values, one for each of `refit.indices`."""

    def refit_all(self) -> Refit:
        """The fit of every candidate at once, which owes nothing to selection."""
        return self.refit(np.sort(np.concatenate([block.indices for block in self.loss])))

    def uncentring(self, indices: Indices) -> Matrix:
        """The linear map from these parameters of the losses, whole blocks of them, to the reported coefficients."""
        return np.eye(len(indices))

    def in_user_units(self, theta: Vector) -> Vector:
        """Undoes any change of variables between the losses and the reported coefficients."""
        return theta
