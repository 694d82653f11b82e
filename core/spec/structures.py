"""The structures of a record, as a simulation is told them. A fit reports each under the same name."""

from typing import Annotated

from pydantic import Field

from driftfit.core.spec.base import Spec

Duration = Annotated[float, Field(ge=1e-100, le=1e100)]
Spread = Annotated[float, Field(ge=0, le=1e100)]
Size = Annotated[float, Field(ge=-1e100, le=1e100)]


class Season(Spec):
    """amplitude · sin(2πt/period) is added to each column. For `hawkes` it is a share of each baseline."""

    period: Duration
    amplitude: Size | dict[str, Size]


class HiddenDriver(Spec):
    """A state of unit variance that relaxes in the `time`. Its `loading` times it is in each column's drift."""

    time: Duration
    loading: Size | dict[str, Size]


class NormalJumps(Spec):
    """They come independently in each column."""

    rate: Spread | dict[str, Spread]
    mean: Size = 0.0
    spread: Spread


class ClusteredVolatility(Spec):
    """The logarithm of each column's σ swings by the `spread`, and relaxes in the `time`."""

    time: Duration
    spread: Annotated[float, Field(ge=0, le=5)] | dict[str, Annotated[float, Field(ge=0, le=5)]]


class TimeScale(Spec):
    """So large a `share` of the offspring comes with this `decay`, and the rest with the model's."""

    decay: Duration
    share: float = Field(gt=0, lt=1)


class SimulatedStructures(Spec):
    """A number is for all columns or types, and a map is for those that it names."""

    season: Season | None = None
    trend: Size | dict[str, Size] | None = None
    """What each column gains per unit of time. For `hawkes` it is a share of each baseline."""
    group_means: Spread | dict[str, Spread] | None = None
    """The standard deviation of the means of the paths."""
    hidden_drivers: list[HiddenDriver] = Field([], max_length=10)
    jumps: NormalJumps | None = None
    clustered_volatility: ClusteredVolatility | None = None
    time_scales: list[TimeScale] = Field([], max_length=10)
    sizes: Annotated[float, Field(lt=1, ge=-100)] | None = None
    """Each event has a standard exponential size, and offspring in proportion to exp(size times this)."""

    @property
    def used(self) -> set[str]:
        return {name for name, value in self if value not in (None, [])}
