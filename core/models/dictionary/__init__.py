"""Drifts that are linear in their parameters, as in the first paper, made right for data as it is really sampled."""

from driftfit.core.arrays import Arrays
from driftfit.core.models.contract import Model, Task
from driftfit.core.models.dictionary.chunks import Regression
from driftfit.core.models.dictionary.layout import Layout
from driftfit.core.models.dictionary.model import Dictionary
from driftfit.core.models.dictionary.passes import run_part
from driftfit.core.models.dictionary.writing import as_simulation, to_simulate, write
from driftfit.core.spec.dictionary import DictionaryModel
from driftfit.core.tables import Observations, observations_of

__all__ = ["as_simulation", "compute_part", "read", "to_simulate", "write"]


def read(task: Task) -> Model:
    return Dictionary(task, *_open(task))


def compute_part(task: Task, part: Arrays) -> Arrays:
    """One worker's share of a pass over the rows."""
    _, data, layout = _open(task)
    return run_part(Regression(data, layout, part["centre"]), part, task.runtime)


def _open(task: Task) -> tuple[DictionaryModel, Observations, Layout]:
    model = task.request.model
    assert isinstance(model, DictionaryModel) and task.table is not None
    data = observations_of(task.table, task.request.data).complete()
    return model, data, Layout(write(model, data.states, data.inputs, data.summary.time))
