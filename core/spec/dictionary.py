"""A drift that is linear in its parameters."""

from typing import Annotated, Literal

from pydantic import Field

from driftfit.core.spec.base import Spec

VectorField = str | dict[str, str]
NoiseLevel = Annotated[float, Field(gt=1e-100, lt=1e100)]


class DictionaryModel(Spec):
    """dX = (offset + Σ θⱼ φⱼ(X)) dt + σ dW, with candidates φⱼ for each equation, or shared by all."""

    kind: Literal["dictionary"] = "dictionary"
    polynomial: int | None = Field(1, ge=0, le=20)
    """The degree of the monomials in every equation; null for no monomials and no constant."""
    terms: list[str] = []
    """More candidates, as formulas. Each has its own coefficient in every equation."""
    shared: list[VectorField] = []
    """Vector fields with one coefficient each: a formula in `self`, or a map from column to formula."""
    offset: VectorField | None = None
    """The known part of the drift, written like a shared field."""
    noise: NoiseLevel | dict[str, NoiseLevel] | None = None
    """The known σ, for all columns or by column. Otherwise it is estimated."""
