"""Short ways to simulate, and to compare a sample with a closed form."""

import numpy as np

from driftfit.core.runtime import Runtime
from driftfit.core.simulation import SimulationSpec, simulate


def simulated(threads=1, **spec):
    return simulate(SimulationSpec.model_validate({"seed": 1, **spec}), Runtime(threads=threads))


def column(table, name):
    return table.cells.views([name], 0, table.rows)[0]


def scalar(drift, diffusion):
    return {"kind": "sde", "drift": {"x": drift}, "diffusion": {"x": diffusion}}


def path(drift, diffusion, **spec):
    return column(simulated(model=scalar(drift, diffusion), **spec).table, "x")


def assert_mean(sample, expected, resolution=None):
    """Within 3.5 standard errors, taken from batches. `resolution` caps the relative error."""
    batches = np.array([part.mean() for part in np.array_split(np.asarray(sample), 100)])
    error = batches.std(ddof=1) / 10
    assert abs(batches.mean() - expected) <= 3.5 * error, (batches.mean(), expected, error)
    assert resolution is None or error < resolution * abs(expected), error
