"""Models of events in time."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, Self

from pydantic import Field

from driftfit.core.spec.base import Spec
from driftfit.core.spec.model import Choice, Cost, ModelBase
from driftfit.core.spec.parameters import ParameterSpec


class CoxModel(ModelBase):
    """Events whose intensity is exp(θ₀ + θ·X), or a formula, of the covariates X."""

    title, has_events = "Cox process", True

    kind: Literal["cox"]
    intensity: str | None = None
    """A formula in place of the log-linear intensity."""
    parameters: dict[str, ParameterSpec] = {}
    counts: str | None = None
    """The column with the number of events from each row to the next."""
    events: str | None = None
    """The id of a dataset of event times, in place of `counts`."""

    @property
    def events_dataset(self) -> str | None:
        return self.events

    def named_columns(self, may_be_long: bool) -> dict[str, Iterable[str | None]]:
        return {"counts": [self.counts]}

    def cost(self, rows: int, states: int, inputs: int) -> Cost:
        return Cost() if self.intensity else Cost.dense(states, rows)

    def simulated_width(self, values: Collection[str], covariates: int) -> int:
        return 1 + (covariates if self.intensity else max(covariates, len(values)))

    @property
    def event_column(self) -> str | None:
        return self.counts

    def with_events_in(self, column: str | None) -> Self:
        return self.model_copy(update={"counts": column, "events": None})

    @classmethod
    def in_words(cls, fields: Mapping[str, Any]) -> str:
        return f"The model was λ = {fields['intensity']}." if fields["intensity"] else ""

    @classmethod
    def remedies(cls, fields: Mapping[str, Any], aspect: str, ratio: float) -> list[str]:
        return ["more covariates", "past counts among them"]


class EventStructures(Spec):
    """True forces a structure and false forbids it. `auto` adopts it where the record clearly has it."""

    season: Choice = "auto"
    trend: Choice = "auto"
    time_scales: Choice = "auto"
    pauses: Literal["auto", False] = "auto"


class HawkesModel(ModelBase):
    """Events that excite each other: type i has intensity μᵢ + Σ aᵢⱼ β exp(-β(t - tₖ)). One row is one event."""

    title, has_steps, has_events, has_network = "Hawkes process", False, True, True

    kind: Literal["hawkes"]
    mark: str | None = None
    """The column of types. Without it the one type is `event`. One of measurements is taken as the `size`."""
    size: str | None = None
    """The column of numbers, such as magnitudes, that scale each event's offspring."""
    decay: float | None = Field(None, gt=0)
    """β. Otherwise it is estimated."""
    structure: EventStructures = EventStructures()

    def named_columns(self, may_be_long: bool) -> dict[str, Iterable[str | None]]:
        return {"mark": [self.mark], "size": [self.size]}

    @property
    def event_column(self) -> str | None:
        return self.mark

    @property
    def size_column(self) -> str | None:
        return self.size

    def with_events_in(self, column: str | None) -> Self:
        return self.model_copy(update={"mark": column})

    @classmethod
    def remedies(cls, fields: Mapping[str, Any], aspect: str, ratio: float) -> list[str]:
        if ratio > 1:
            return ["a `cox` model with past counts as covariates, which can show inhibition"]
        return [
            *["leaving `decay` out"] * bool(fields["decay"]),
            "a `group` for each session",
            "a `mark` for each kind of event",
        ]
