"""A drift that is linear in its parameters."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from driftfit.core.errors import InputError
from driftfit.core.result.base import listing
from driftfit.core.spec.diffusion import DiffusionModel
from driftfit.core.spec.model import FLOAT_BYTES, NO_LISTED_CANDIDATES, Cost

VectorField = str | dict[str, str]
NoiseLevel = Annotated[float, Field(gt=1e-100, lt=1e100)]

_SQUARE_MATRICES = 16
_BYTES_PER_CANDIDATE = 100


class DictionaryModel(DiffusionModel):
    """dX = (offset + Σ θⱼ φⱼ(X)) dt + σ dW, with candidates φⱼ for each equation, or shared by all."""

    title, has_network, lists_columns = "Dictionary drift", True, True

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

    def cost(self, rows: int, states: int, inputs: int) -> Cost:
        monomials = 0 if self.polynomial is None else math.comb(states + inputs + self.polynomial, self.polynomial)
        terms, shared = monomials + len(self.terms), len(self.shared)
        candidates = states * terms + shared
        # Shared fields differ from one equation to the next, so each equation then has sums of its own.
        own_sums = states if shared else 1
        width = terms + shared
        return Cost(
            candidates=candidates,
            memory_bytes=(_SQUARE_MATRICES + own_sums) * width**2 * FLOAT_BYTES + candidates * _BYTES_PER_CANDIDATE,
            flops=2 * rows * width * (3 * width * own_sums + 2 * states),
        )

    def with_candidates(self, count: int) -> Self:
        field = "shared" if self.shared else "terms"
        if not (listed := getattr(self, field)):
            raise InputError(NO_LISTED_CANDIDATES)
        if count > len(listed):
            raise InputError(
                f"The sweep asks for {count} candidates, but the model's `{field}` lists only {len(listed)}."
            )
        return self.model_copy(update={field: listed[:count]})

    @classmethod
    def in_words(cls, fields: Mapping[str, Any]) -> str:
        degree, shared = fields["polynomial"], len(fields["shared"])
        parts = [
            degree and ("linear terms" if degree == 1 else f"monomials up to degree {degree}"),
            listing(fields["terms"]),
            shared and f"{shared:,} shared field{'s' * (shared > 1)}",
        ]
        return f"Candidates: {'; '.join(part for part in parts if part) or 'none'}."
