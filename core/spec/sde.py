"""A diffusion written as formulas."""

from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from driftfit.core.result.base import listing
from driftfit.core.spec.diffusion import DiffusionModel
from driftfit.core.spec.parameters import ParameterSpec


class SdeModel(DiffusionModel):
    """dX = drift dt + diffusion dW. Other columns are covariates, and every other name is a parameter."""

    title = "Diffusion given by formulas"

    kind: Literal["sde"]
    drift: dict[str, str] = Field(min_length=1)
    """A formula for each column of the state, for each `hidden` state, or for a velocity such as `x'`."""
    diffusion: dict[str, str | Annotated[list[str], Field(min_length=1)]] = Field(min_length=1)
    """For each column, its entry on the diagonal of σ, or its row of a full matrix σ. A short row ends in zeros."""
    hidden: list[str] = []
    """The states in `drift` that are no column."""
    observed: dict[str, str] = {}
    """For each column that is not simply a state, what it measures, as a formula of the states."""
    parameters: dict[str, ParameterSpec] = {}
    """Start values, bounds and exemptions from the penalty, by name. A hidden state's are for its first value."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if odd := sorted(self.drift.keys() ^ self.diffusion.keys()):
            raise ValueError(f'{odd[0]!r} needs a formula in both `drift` and `diffusion`; write "0" for no drift')
        if odd := [name for name in self.hidden if name not in self.drift]:
            raise ValueError(f"the hidden state {odd[0]!r} needs a formula in both `drift` and `diffusion`")
        if not self.observed and self.drift.keys() <= {*self.hidden}:
            raise ValueError("every state is `hidden`; say in `observed` what a column measures")
        return self

    def named_columns(self, may_be_long: bool) -> dict[str, Iterable[str | None]]:
        return {} if may_be_long else {"drift": self._directly_seen, "observed": self.observed}

    def simulated_width(self, values: Collection[str], covariates: int) -> int:
        return len(self.drift) + len(self.observed) + covariates

    @property
    def _directly_seen(self) -> list[str]:
        """A name with a prime may be a velocity or a column, which only the table can tell."""
        return [name for name in self.drift if name not in self.hidden and not name.endswith("'")]

    @classmethod
    def in_words(cls, fields: Mapping[str, Any]) -> str:
        noises = {name: row if isinstance(row, str) else ", ".join(row) for name, row in fields["diffusion"].items()}
        stated = [f"d{name} = ({drift}) dt + ({noises[name]}) dW" for name, drift in fields["drift"].items()]
        return f"The model was {listing(stated, 3)}."

    @classmethod
    def remedies(cls, fields: Mapping[str, Any], aspect: str, ratio: float) -> list[str]:
        if aspect in ("memory", "autocorrelation"):
            return ["another `hidden` state", "more terms in `drift`"]
        return ["more terms in `drift`", "a `diffusion` that grows otherwise with the state"]
