"""A compiled, seeded simulator for any process."""

from driftfit.core.simulation.simulated import Simulated
from driftfit.core.simulation.simulator import draw_seed, simulate, simulate_process
from driftfit.core.spec.simulation import SimulationSpec

__all__ = ["Simulated", "draw_seed", "simulate", "simulate_process", "warm_up"]


def warm_up() -> None:
    """Runs the compiled integrator once."""
    simulate(SimulationSpec.model_validate({"preset": "lorenz", "horizon": 0.01, "seed": 0}))
