"""An estimate from another program."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from driftfit.core.spec.model import Cost, ModelBase

MOST_PARAMETERS = 2000


class QuadraticModel(ModelBase):
    """An estimate and its covariance, to be made sparse. It needs no data."""

    title, takes_data = "Estimate from another program", False

    kind: Literal["quadratic"]
    names: list[Annotated[str, Field(min_length=1)]] = Field(min_length=1, max_length=MOST_PARAMETERS)
    estimate: list[float]
    """The unpenalised estimate, one value for each name."""
    covariance: list[list[float]]
    """Its covariance matrix: squared standard errors on the diagonal."""
    sample_size: float | None = Field(None, gt=1)
    """The number of observations behind the estimate. Only the tunings `bic` and `rate` need it."""

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        size = len(self.names)
        name, times = Counter(self.names).most_common(1)[0]
        if times > 1:
            raise ValueError(f"{name!r} stands {times} times in `names`; give each parameter its own name")
        if len(self.estimate) != size:
            raise ValueError(f"`estimate` has {len(self.estimate)} values for {size} `names`; give one for each")
        if len(self.covariance) != size:
            raise ValueError(f"`covariance` has {len(self.covariance)} rows for {size} `names`; give one for each")
        for name, row in zip(self.names, self.covariance, strict=True):
            if len(row) != size:
                raise ValueError(
                    f"the row of {name!r} in `covariance` has {len(row)} values, not {size}; give the full matrix"
                )
        return self

    def cost(self, rows: int, states: int, inputs: int) -> Cost:
        return Cost.dense(len(self.names), len(self.names))
