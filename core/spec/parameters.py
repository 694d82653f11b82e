"""What a user may say about a parameter of a formula."""

import math
from typing import Self

from pydantic import model_validator

from driftfit.core.spec.base import Spec


class ParameterSpec(Spec):
    """A start value, bounds, and whether selection may remove the parameter."""

    start: float | None = None
    """Where the search begins. By default that is found from the sizes of the data."""
    lower: float | None = None
    upper: float | None = None
    penalized: bool = True
    """False keeps the parameter in the model whatever the evidence."""

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        lower = -math.inf if self.lower is None else self.lower
        upper = math.inf if self.upper is None else self.upper
        if lower >= upper:
            raise ValueError("`lower` must be below `upper`; to fix a parameter, write its value in the formula")
        if self.start is not None and not lower <= self.start <= upper:
            raise ValueError("`start` must lie between `lower` and `upper`")
        return self
