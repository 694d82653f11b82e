"""An estimate from another program."""

from typing import Literal

from pydantic import Field

from driftfit.core.spec.base import Spec


class QuadraticModel(Spec):
    """An estimate and its covariance, to be made sparse. It needs no data."""

    kind: Literal["quadratic"]
    names: list[str] = Field(min_length=1)
    estimate: list[float]
    covariance: list[list[float]]
