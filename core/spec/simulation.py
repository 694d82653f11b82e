"""A process to simulate."""

from driftfit.core.spec.base import Spec


class SimulationSpec(Spec):
    """A model with the values of its parameters, or a preset, and how to sample it."""
