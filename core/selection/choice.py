"""What selection hands to inference."""

from dataclasses import dataclass, field

from pydantic import JsonValue

from driftfit.core.arrays import Indices, Matrix, Vector


@dataclass(frozen=True)
class Rivalry:
    """Supports of one block that fit about as well as the chosen one, which comes first."""

    indices: Indices
    estimates: Matrix
    """Supports × terms, zero where a support lacks the term."""
    std_errors: Matrix
    weights: Vector
    """How likely each support is. They add up to one."""


@dataclass(frozen=True)
class Choice:
    """A support, constants included. Vectors run over all parameters."""

    support: Indices
    penalized: Vector
    pre_estimate: Vector
    thresholds: Vector
    """How many standard errors each term needed in order to be chosen; zero if it was forced in."""
    settings: dict[str, JsonValue]
    rivalries: list[Rivalry] = field(default_factory=list)
    omissions: Matrix | None = None
    """How far the terms that were probably missed would move each estimate, and the uncertainty of that."""
    converged: bool = True
    is_global: bool | None = True
    """Whether the penalised minimum is known to be global; None where the support comes from a search instead."""
    penalty: float | None = None
    criterion: Vector | None = None
    """The score of each point of the penalty grid, where one of them was chosen."""
