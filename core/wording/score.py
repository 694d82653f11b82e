"""A score in words."""

from driftfit.core.result.score import ScoreResult
from driftfit.core.wording.data import data_facts
from driftfit.core.wording.numbers import counted
from driftfit.core.wording.sections import Line, Section, facts, filled


def score_sections(result: ScoreResult) -> list[Section]:
    value = "minus infinity" if result.log_likelihood is None else f"{result.log_likelihood:,.2f}"
    lines = [
        Line(f"Log-likelihood {value}, over {counted(result.observations, 'observation')}."),
        Line("Among scores of the same observations, the higher is the better."),
        *facts([("Dataset", result.dataset)] if result.dataset else []),
    ]
    return filled(
        Section("Data", facts(data_facts(result.data)), is_aside=True),
        Section("Score", lines),
        Section("Notes", [Line(text, "point") for text in result.notes]),
    )
