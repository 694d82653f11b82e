"""A diffusion written as formulas."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from driftfit.core.spec.base import Spec
from driftfit.core.spec.parameters import ParameterSpec


class SdeModel(Spec):
    """dX = drift dt + diffusion dW. Other columns are covariates, and every other name is a parameter."""

    kind: Literal["sde"]
    drift: dict[str, str] = Field(min_length=1)
    """A formula for each column of the state."""
    diffusion: dict[str, str | Annotated[list[str], Field(min_length=1)]] = Field(min_length=1)
    """For each column, its entry on the diagonal of σ, or its row of a full matrix σ. A short row ends in zeros."""
    parameters: dict[str, ParameterSpec] = {}
    """Start values, bounds and exemptions from the penalty, by name."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if odd := sorted(self.drift.keys() ^ self.diffusion.keys()):
            raise ValueError(f'{odd[0]!r} needs a formula in both `drift` and `diffusion`; write "0" for no drift')
        return self
