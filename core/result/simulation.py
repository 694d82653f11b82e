"""The answer to a simulation request."""

from pydantic import JsonValue

from driftfit.core.result.base import Answer


class SimulationResult(Answer):
    """Where the simulated data are, and what produced them."""

    dataset: str
    """The id of the new dataset."""
    events: str | None = None
    """The id of the dataset of event times, for a `cox` model with `event_times`."""
    rows: int
    truth: dict[str, float]
    """The coefficients that are not zero, by name."""
    fit_request: dict[str, JsonValue]
    """A request that fits the simulated model to this dataset."""
    settings: dict[str, JsonValue]
    """Every default as it was resolved, and how the paths were computed."""
