"""What a simulation gives."""

from dataclasses import dataclass

from pydantic import JsonValue

from driftfit.core.process import Process
from driftfit.core.process.comparison import coefficients_for
from driftfit.core.result.simulation import SimulationResult
from driftfit.core.spec.data import Selection
from driftfit.core.spec.model import ModelBase
from driftfit.core.spec.simulation import ProcessModel
from driftfit.core.tables import Table


@dataclass(frozen=True)
class Simulated:
    """Data, how to fit them, and the process that gave them."""

    table: Table
    selection: Selection
    model: ProcessModel
    process: Process
    settings: dict[str, JsonValue]
    events: Table | None = None
    """The event times of a Cox model that has no column of counts."""

    @property
    def truth(self) -> dict[str, float]:
        """Under the names that a fit of `model` gives."""
        return self.process.coefficients

    def truth_for(self, fitted: Process, model: ModelBase, selection: Selection) -> dict[str, float] | None:
        """The coefficients of another model's process at which it is the simulated one; None if there are none."""
        if selection.transform:
            return None
        if model == self.model and selection.columns in (None, self.selection.columns):
            return self.truth
        return coefficients_for(fitted, self.process)

    def result(self, dataset: str, events: str | None = None) -> SimulationResult:
        """The answer to a request, given the ids under which the tables were stored."""
        data = {"dataset": dataset, **self.selection.model_dump(exclude_defaults=True)}
        model = {"kind": self.model.kind, **self.model.model_dump(exclude_defaults=True)}
        return SimulationResult(
            dataset=dataset,
            events=events,
            rows=self.table.rows,
            truth=self.truth,
            fit_request={"data": data, "model": model | ({"events": events} if events else {})},
            settings=self.settings,
        )
