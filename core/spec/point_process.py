"""Models of events in time."""

from typing import Literal

from pydantic import Field

from driftfit.core.spec.base import Spec
from driftfit.core.spec.parameters import ParameterSpec


class CoxModel(Spec):
    """Events whose intensity is exp(θ₀ + θ·X), or a formula, of the covariates X."""

    kind: Literal["cox"]
    intensity: str | None = None
    """A formula in place of the log-linear intensity."""
    parameters: dict[str, ParameterSpec] = {}
    counts: str | None = None
    """The column with the number of events from each row to the next."""
    events: str | None = None
    """The id of a dataset of event times, in place of `counts`."""


class HawkesModel(Spec):
    """Events that excite each other: type i has intensity μᵢ + Σ aᵢⱼ β exp(-β(t - tₖ)). One row is one event."""

    kind: Literal["hawkes"]
    mark: str | None = None
    """The column of types. Without it the one type is `event`."""
    decay: float | None = Field(None, gt=0)
    """β. Otherwise it is estimated."""
