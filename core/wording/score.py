"""A score in words."""

from driftfit.core.result.score import ScoreResult
from driftfit.core.wording.data import data_facts
from driftfit.core.wording.numbers import counted
from driftfit.core.wording.sections import Line, Section, facts, filled


def score_sections(result: ScoreResult) -> list[Section]:
    lines = [
        Line(f"{likelihood_over(result.log_likelihood, result.observations)}."),
        Line("Among scores of the same observations, the higher is the better."),
        *facts([("Dataset", result.dataset)] if result.dataset else []),
    ]
    return filled(
        Section("Data", facts(data_facts(result.data)), is_aside=True),
        Section("Score", lines),
        Section("Notes", [Line(text, "point") for text in result.notes]),
    )


def likelihood_over(value: float | None, observations: int) -> str:
    figure = "minus infinity" if value is None else f"{value:,.2f}"
    return f"Log-likelihood {figure} over {counted(observations, 'observation')}"
