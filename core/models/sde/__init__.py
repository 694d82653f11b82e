"""Diffusions whose drift and noise are formulas, fitted by quasi-likelihood."""

import numpy as np

from driftfit.core.models.contract import Model, Task
from driftfit.core.models.likelihood import parameter_space
from driftfit.core.models.sde.model import FittedSde
from driftfit.core.models.sde.pilot import fit_pilot
from driftfit.core.models.sde.system import system_of
from driftfit.core.models.sde.transitions import Transitions
from driftfit.core.models.sde.writing import as_simulation, to_simulate, write
from driftfit.core.spec.sde import SdeModel
from driftfit.core.tables import observations_of

__all__ = ["as_simulation", "read", "to_simulate", "write"]

# One long gap would outweigh every other step in the first fit, from which the rule for gaps is then taken.
_LONGEST_FIRST_STEP = 4.0


def read(task: Task) -> Model:
    request, table = task.request, task.table
    assert isinstance(request.model, SdeModel) and table is not None
    process = write(request.model, table.by_name)
    system = system_of(process, request.data.transform is not None)
    observations = observations_of(table, request.data, columns=system.states, extra=system.covariates).complete()
    exclude = request.estimator.exclude
    space = parameter_space(system.parameters, request.model.parameters, exclude, system.others, system.variances)
    longest = np.inf if request.estimator.scheme == "euler" else _LONGEST_FIRST_STEP * observations.step
    task.runtime.progress(0.1, "quasi-likelihood")
    with np.errstate(all="ignore"):
        pilot = fit_pilot(Transitions(observations, system, longest), space)
        task.runtime.progress(0.4, "correction for the step")
        return FittedSde(task, process.with_time(observations.summary.time), space, pilot)
