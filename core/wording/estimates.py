"""A table of estimates as text, with its footnotes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from driftfit.core.result.base import Quantity, listing
from driftfit.core.result.fit import Coefficient, FitResult
from driftfit.core.wording.conclusions import doubtful, model_of, selected
from driftfit.core.wording.numbers import estimate_and_interval, p_value, probability, two_digits

Named = Sequence[tuple[str, Quantity]]

_SPELLINGS = {"branching_ratio": "branching ratio"}
_OF_ONE_COLUMN = re.compile(r"mean\(.*\)|first value of .*", re.DOTALL)
_MOST_ROUTINE = 6


@dataclass(frozen=True)
class Row:
    name: str
    estimate: str
    interval: str
    std_error: str
    p_value: str
    probability: str
    remark: str


def terms(result: FitResult) -> Named:
    return [(each.name, each) for each in selected(result)]


def doubtful_terms(result: FitResult) -> Named:
    return [(each.name, each) for each in doubtful(result)]


def constants(result: FitResult) -> Named:
    """Most are in whatever the data, so their probability of one is no finding, and is left out."""
    others = {*result.support, *(each.name for each in doubtful(result))}
    own = (each for each in result.coefficients if each.name not in others)
    return [
        (each.name, each.model_copy(update={"probability": None}) if each.probability == 1 else each) for each in own
    ]


def derived(result: FitResult) -> Named:
    """Labels are users' own or hold their names, so they stay as written. Those that every column has come last."""
    named = [(_SPELLINGS.get(name, name), each) for name, each in result.derived.items()]
    return [*((each.name, each) for each in result.contrasts), *sorted(named, key=lambda row: _is_routine(row[0]))]


def derived_shown(result: FitResult) -> int:
    """How many of `derived` to keep in view: all but the figures of later columns."""
    return sum(not _is_routine(name) for name in result.derived) + len(result.contrasts) + _MOST_ROUTINE


def derived_notes(result: FitResult) -> list[str]:
    label = next((name for name in result.derived if name.startswith("mean(") and _is_routine(name)), None)
    meaning = "rate of events" if model_of(result).has_events else "mean under the model"
    return [f"{label} is the long-run {meaning}."] if label else []


def _is_routine(label: str) -> bool:
    return bool(_OF_ONE_COLUMN.fullmatch(label))


def others(result: FitResult) -> Named:
    """Estimates of the noise and of the structures."""
    sizes = result.noise.sigma if result.noise else {}
    measurement = (result.noise and result.noise.measurement) or {}
    times = result.structure["coloured_noise"].estimates if "coloured_noise" in result.structure else {}
    return [
        *((f"σ of {name}", each) for name, each in sizes.items()),
        *((f"measurement noise of {name}", each) for name, each in measurement.items()),
        *((f"correlation time of the noise of {name}", each) for name, each in times.items()),
        *(
            (f"{kind.replace('_', ' ')}: {name}", each)
            for kind, found in result.structure.items()
            if kind not in ("measurement_noise", "coloured_noise")
            for name, each in found.estimates.items()
        ),
    ]


def table(quantities: Named) -> tuple[list[Row], list[str]]:
    """The rows, and their footnotes: many rows share one explanation, which is too long for a cell."""
    rows, marks = [], dict[str, str]()
    for name, each in quantities:
        note, rivals = (each.note, each.rivals) if isinstance(each, Coefficient) else (None, [])
        explanation = each.reason or note
        remark = marks.setdefault(explanation, f"({len(marks) + 1})") if explanation else ""
        remark += f" or else {listing(rivals, 3)}" if rivals else ""
        error = two_digits(each.std_error) if each.std_error else ""
        chance = probability(each.probability) if isinstance(each, Coefficient) and each.probability is not None else ""
        rows.append(Row(name, *estimate_and_interval(each), error, p_value(each), chance, remark.strip()))
    return rows, [f"{mark} {explanation}" for explanation, mark in marks.items()]
