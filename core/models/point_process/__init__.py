"""Events in time: Cox processes, driven by covariates, and Hawkes processes, driven by their own past."""

import numpy as np

from driftfit.core.models.contract import Model, Task
from driftfit.core.models.point_process.cox import prepare_cox
from driftfit.core.models.point_process.hawkes import prepare_hawkes
from driftfit.core.models.point_process.record import Kernel, Record


def prepare(task: Task) -> Model:
    return prepare_cox(task) if task.request.model.kind == "cox" else prepare_hawkes(task)


def warm_up() -> None:
    """Runs the compiled loop once."""
    zeros = np.zeros(3, np.int64)
    Kernel(Record(np.arange(3.0), zeros, zeros, 1), 1.0).regressors(np.arange(3))
