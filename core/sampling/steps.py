"""The steps from one row to the next, and which of them a scheme uses."""

from dataclasses import replace

import numpy as np

from driftfit.core.arrays import Mask, Matrix
from driftfit.core.sampling.scheme import Scheme
from driftfit.core.tables import Observations

LEAST_PERSISTENCE = float(np.exp(-2))
"""After two relaxation times too little of one row is left in the next to tell a rate from a faster one."""
STEP_EDGES = 2 ** (np.arange(1, 61) / 2) * 1.01
"""Steps are counted in half-octaves above the typical step."""
FEWEST_STEPS = 4
# In typical steps. One long gap would outweigh every other step in the first fit, from which the limit is then taken.
_FIRST_LONGEST = float(STEP_EDGES[4])
_SAMPLED_RUNS, _SAMPLED_ROWS = 8, 1024


def switches(inputs: Matrix) -> Mask:
    """For each step but the first and the last, whether an input changes in it and in neither neighbour."""
    changes = np.diff(inputs) != 0
    lone: Mask = (changes[:, 1:-1] & ~changes[:, :-2] & ~changes[:, 2:]).any(axis=0)
    return lone


def diffusion_scheme(observations: Observations, order: int) -> Scheme:
    """From which a diffusion's extensions start. Switches are gaps, unless too few steps would be left."""
    scheme = Scheme(order, longest=_FIRST_LONGEST * observations.step)
    if not observations.inputs:
        return scheme
    length = min(observations.rows, _SAMPLED_ROWS)
    starts = np.linspace(0, observations.rows - length, min(observations.rows // length, _SAMPLED_RUNS)).astype(int)
    switching, steps = 0, 0
    for rows in (observations.read(start, start + length) for start in starts.tolist()):
        inputs, within = rows.values[len(observations.states) :], np.diff(rows.track) == 0
        switching += int((switches(np.pad(inputs, ((0, 0), (1, 1)), "edge")) & within).sum())
        steps += int(within.sum())
    return replace(scheme, skips_switches=bool(steps - switching >= max(switching, 2 * FEWEST_STEPS)))
