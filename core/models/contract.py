"""What a model family is given, and what it supplies: a model, and pilot fits of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

import numpy as np
from pydantic import JsonValue

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.extensions import Extension
from driftfit.core.loss import Loss, Shortlist
from driftfit.core.process import Process
from driftfit.core.process.fitted import Fitted
from driftfit.core.process.parameters import Parameters
from driftfit.core.result.base import Check, Quantity
from driftfit.core.result.data import DataSummary
from driftfit.core.result.fit import Dropped, Noise, ResidualPlot, Series
from driftfit.core.runtime import Runtime
from driftfit.core.sampling.scheme import Scheme
from driftfit.core.spec.data import Selection
from driftfit.core.spec.model import ModelBase
from driftfit.core.tables import Table

FOLDS = 5


@dataclass(frozen=True)
class Task:
    """The model that a request writes, with its data. `events` is the second table, if the model names one."""

    spec: ModelBase
    selection: Selection
    table: Table | None
    runtime: Runtime
    events: Table | None = None
    wants_details: bool = True
    """Whether anyone will read a description's `series` and `fitted`."""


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
    is_bounded: bool = True
    """Whether the fit kept to the parameters' bounds."""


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


class Pilot(ABC):
    """A first fit of a model, before selection: what extensions test, and the source of losses and refits.

    Its losses leave out the parameters that are excluded, and are in the variables that `Parameters.to_user` undoes.
    """

    model: "Model[Any]"

    @property
    def scheme(self) -> Scheme:
        return self.model.scheme

    @property
    def parameters(self) -> Parameters:
        """The model's, with any more that the fit has shown to be required."""
        return self.model.parameters

    @property
    @abstractmethod
    def loss(self) -> Loss:
        """The papers' loss over all candidates: for a nonlinear model, the Hessian at its optimum θ̃, with b = Hθ̃."""

    @property
    def calibrated_loss(self) -> Loss:
        """The same with the score's actual variance, for error control. It may leave out hopeless candidates."""
        return self.loss

    @property
    def penalty_scale(self) -> float:
        """A fixed λ minimises `loss + penalty_scale · λ Σ wⱼ|θⱼ|^q`. The second paper's objective is twice the loss."""
        return 0.5

    @property
    def upcrossings(self) -> float:
        """Where all terms share a nuisance that was searched for: how often a false term's z rises through zero."""
        return 0.0

    @abstractmethod
    def sample_sizes(self) -> tuple[Vector, float]:
        """Free of units: the count that each parameter's precision grows with, and the count in BIC's logarithm."""

    @abstractmethod
    def folds(self) -> Sequence[Loss]:
        """The loss of each of `FOLDS` spans of time, in the blocks of `loss`. They add up to about `loss`."""

    @abstractmethod
    def refit(self, support: Indices) -> Refit:
        """Minimises the true loss with all other parameters at zero."""

    def refit_all(self) -> Refit:
        """The fit of every candidate at once, which owes nothing to selection."""
        return self.refit(np.sort(np.concatenate([block.indices for block in self.loss])))

    @abstractmethod
    def describe(self, refit: Refit, reported: Vector, level: float) -> FitDescription:
        """Diagnostics of the refit, and equations with the `reported` values, one for each of `refit.indices`."""


class NonlinearPilot(Pilot):
    """Its quadratic holds only near the optimum, so selection may consult the true loss."""

    @property
    @abstractmethod
    def fitted(self) -> Mask:
        """The parameters that may differ from zero."""

    @property
    @abstractmethod
    def deviance(self) -> float:
        """Twice the true loss, less a constant."""

    @property
    @abstractmethod
    def wald(self) -> Vector:
        """Each estimate's square over its variance. NaN where a fitted one has no variance, and zero if not fitted."""

    @abstractmethod
    def without(self, removed: Mask) -> Self:
        """The fit with these parameters at zero too."""

    @abstractmethod
    def matched(self) -> Self:
        """With a quadratic that charges about what the true loss does for setting each parameter to zero."""


OwnPilot = TypeVar("OwnPilot", bound=Pilot)


@dataclass(frozen=True, kw_only=True, eq=False)
class Model(ABC, Generic[OwnPilot]):
    """A process, its record and a scheme. Making one fits nothing."""

    task: Task
    process: Process
    parameters: Parameters
    scheme: Scheme = field(default_factory=Scheme)

    def first_scheme(self) -> Scheme:
        """From which extensions start, where the record is taken as samples of a continuous process."""
        return self.scheme

    def extensions(self) -> Sequence[Extension[OwnPilot]]:
        """New ones for each fit, since some remember what they have tried."""
        return ()

    def rough_loss(self, earlier: OwnPilot | None) -> Loss:
        """The loss on which candidates are screened. It is empty where a pilot fits all of them at once."""
        return ()

    @abstractmethod
    def pilot(self, shortlists: Sequence[Shortlist], earlier: OwnPilot | None) -> OwnPilot:
        """Fits, given a shortlist for each block of the rough loss, and the pilot of the round before."""
