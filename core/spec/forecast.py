"""A forecast from a finished fit."""

from typing import Annotated

from pydantic import Field

from driftfit.core.spec.base import Spec
from driftfit.core.spec.simulation import Seed
from driftfit.core.spec.structures import Duration


class ForecastRequest(Spec):
    """Runs a fitted model forward from the end of its record."""

    fit: str
    """The id of a finished fit."""
    horizon: Duration | None = None
    """How far ahead, in the fit's unit of time. By default 50 steps, or as many as `inputs` lists."""
    dt: Duration | None = None
    """The spacing of the output. By default the record's step, widened so that there are at most 500."""
    paths: int = Field(1000, ge=1, le=100_000)
    """How many paths the quantiles are taken over."""
    sample_paths: int = Field(5, ge=0, le=1000)
    """How many of those paths the result lists."""
    quantiles: list[Annotated[float, Field(gt=0, lt=1)]] = Field(
        [0.025, 0.25, 0.5, 0.75, 0.975], min_length=1, max_length=99
    )
    """The probabilities at which the bands are drawn."""
    columns: list[str] | None = Field(None, min_length=1)
    """The columns and hidden states to report. By default all the columns."""
    initial: dict[str, float] = {}
    """Values to start from, by column or hidden state, in place of those at the record's end."""
    inputs: dict[str, float | list[float]] = {}
    """For each input or covariate: a value to hold, or one value for each step. By default its last value is held."""
    parameter_uncertainty: bool = True
    """Whether each path draws its own coefficients from their estimated distribution."""
    seed: Seed | None = None
    """The same request and seed give the same answer. By default one is drawn, and reported."""
