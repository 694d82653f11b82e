"""A diffusion written as formulas."""

from typing import Literal

from pydantic import Field

from driftfit.core.spec.base import Spec
from driftfit.core.spec.parameters import ParameterSpec


class SdeModel(Spec):
    """dX = drift dt + diffusion dW. Other columns are covariates, and every other name is a parameter."""

    kind: Literal["sde"]
    drift: dict[str, str] = Field(min_length=1)
    """A formula for each column of the state."""
    diffusion: dict[str, str | list[str]] = Field(min_length=1)
    """For each column, its own σ, or its row of a full matrix σ."""
    parameters: dict[str, ParameterSpec] = {}
