"""What both ways of writing a diffusion let a request say about the states behind the columns."""

from typing import Literal

from driftfit.core.spec.base import Spec
from driftfit.core.spec.model import Choice, ModelBase


class Structures(Spec):
    """True forces a structure and false forbids it. `auto` adopts it where the record clearly has it."""

    measurement_noise: Choice = "auto"
    coloured_noise: Choice = "auto"
    group_means: Choice = "auto"
    season: Choice = "auto"
    trend: Choice = "auto"
    hidden_drivers: Choice = "auto"
    jumps: Choice = "auto"
    clustered_volatility: Choice = "auto"


class DiffusionModel(ModelBase):
    order: Literal["auto", 1, 2] = "auto"
    """At 2, each column `x` has a velocity `x'` that nobody measured, and the equations are the velocities'."""
    structure: Structures = Structures()
