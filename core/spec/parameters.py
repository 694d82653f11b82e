"""What a user may say about a parameter of a formula."""

from driftfit.core.spec.base import Spec


class ParameterSpec(Spec):
    """A start value, bounds, and whether selection may remove the parameter."""

    start: float | None = None
    lower: float | None = None
    upper: float | None = None
    penalized: bool = True
