"""What a simulation gives."""

from dataclasses import dataclass

from pydantic import JsonValue

from driftfit.core.result.simulation import SimulationResult
from driftfit.core.simulation.process import Process
from driftfit.core.spec.data import Selection
from driftfit.core.spec.simulation import ProcessModel
from driftfit.core.tables import Table


@dataclass(frozen=True)
class Simulated:
    """Data, how to fit them, and the truth under that model's coefficient names."""

    table: Table
    selection: Selection
    model: ProcessModel
    truth: dict[str, float]
    settings: dict[str, JsonValue]
    process: Process | None = None
    """The equations, with their values; None for a Hawkes process."""
    events: Table | None = None
    """The event times of a Cox model that has no column of counts."""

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
