"""A table of estimates as text, with its footnotes."""

from collections.abc import Sequence
from dataclasses import dataclass

from driftfit.core.result.base import Quantity, listing
from driftfit.core.result.fit import Coefficient, FitResult
from driftfit.service.wording.conclusions import doubtful, selected
from driftfit.service.wording.numbers import estimate_and_interval, p_value, probability, two_digits

Named = Sequence[tuple[str, Quantity]]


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


def others(result: FitResult) -> Named:
    """Estimates that are not coefficients."""
    sizes = result.noise.sigma if result.noise else {}
    measurement = (result.noise and result.noise.measurement) or {}
    times = result.structure["coloured_noise"].estimates if "coloured_noise" in result.structure else {}
    return [
        *((each.name, each) for each in result.contrasts),
        *((name.replace("_", " "), each) for name, each in result.derived.items()),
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
