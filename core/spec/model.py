"""What a request shows of a model before any numerical library is loaded. Each kind answers for itself."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from driftfit.core.errors import InputError
from driftfit.core.spec.base import Spec

FLOAT_BYTES = 8
Choice = Literal["auto"] | bool


@dataclass(frozen=True)
class Cost:
    """Integers, because a request can ask for more than a float holds."""

    candidates: int = 0
    steps: int = 0
    memory_bytes: int = 0
    flops: int = 0

    @classmethod
    def dense(cls, parameters: int, rows: int) -> "Cost":
        """Of a fit with one Hessian over all its parameters."""
        return cls(parameters, 0, 4 * parameters**2 * FLOAT_BYTES, 2 * rows * parameters**2)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.candidates + other.candidates,
            self.steps + other.steps,
            self.memory_bytes + other.memory_bytes,
            self.flops + other.flops,
        )


class ModelBase(Spec):
    kind: str
    title: ClassVar[str]
    takes_data: ClassVar[bool] = True
    has_steps: ClassVar[bool] = True
    """Whether a row is the state at one time, and not an event."""
    has_events: ClassVar[bool] = False
    has_network: ClassVar[bool] = False
    """Whether its coefficients are named after an equation and a term."""
    lists_columns: ClassVar[bool] = False
    """Whether a simulation's `columns` say what its states are."""

    @property
    def events_dataset(self) -> str | None:
        """The id of a second table that it reads."""
        return None

    def named_columns(self, may_be_long: bool) -> dict[str, Iterable[str | None]]:
        """By field, names that must be columns of the table. The variables of a long table are not among those."""
        return {}

    def cost(self, rows: int, states: int, inputs: int) -> Cost:
        """Zero where the number of parameters shows only in the formulas or the data."""
        return Cost()

    def simulated_width(self, values: Collection[str], covariates: int) -> int:
        """About how many columns, or types of event, a simulation with these coefficients has."""
        return len({name.partition(":")[0] for name in values if ":" in name} or "x") + covariates

    @property
    def event_column(self) -> str | None:
        """The column that holds the counts or the types of its events."""
        return None

    @property
    def size_column(self) -> str | None:
        """The column that holds the sizes of its events."""
        return None

    def with_events_in(self, column: str | None) -> Self:
        """With this as its `event_column`, and no other source of events."""
        return self

    def with_candidates(self, count: int) -> Self:
        """With only the first so many of its listed candidates."""
        raise InputError(NO_LISTED_CANDIDATES)

    @classmethod
    def in_words(cls, fields: Mapping[str, Any]) -> str:
        """What could have been in the fitted equations, from the model as a result's `settings` hold it."""
        return ""

    @classmethod
    def remedies(cls, fields: Mapping[str, Any], aspect: str, ratio: float) -> list[str]:
        """What to try where a fit with these `fields` implies `ratio` times an aspect of its record."""
        return ["other terms in the formulas"]


NO_LISTED_CANDIDATES = (
    "A sweep over `candidates` needs a preset that has a size, or a dictionary `model` with a list of `shared` "
    "fields or `terms`, of which the first so many are offered."
)
