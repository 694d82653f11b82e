"""What a fit shows, and what it does not. Every sentence follows from the result."""

from collections.abc import Iterator
from typing import Any, cast

from driftfit.core.result.base import Quantity, listing
from driftfit.core.result.fit import Coefficient, FitResult
from driftfit.service.wording.data import by_reason
from driftfit.service.wording.numbers import counted, percent

METHODS = {
    "adaptive_lasso": "adaptive Lasso",
    "lasso": "Lasso",
    "mle": "unpenalised fit",
    "bridge": "Bridge estimator",
    "po": "P-O estimator",
}
_UNBOUNDED_TUNINGS = {
    "cv": "Cross-validation chose the penalty. It aims at prediction and often keeps false terms",
    "aic": "AIC chose the penalty. It aims at prediction and often keeps false terms",
    "bic": "BIC chose the penalty. It finds the true terms as the record grows without end",
    "rate": "The penalty follows an asymptotic rate. It finds the true terms as the record grows without end",
}
_MOST_LINES = 8


def settings_of(result: FitResult) -> dict[str, Any]:
    return cast(dict[str, Any], result.settings)


def selected(result: FitResult) -> list[Coefficient]:
    """The coefficients of the support: all but constants and baselines."""
    support = set(result.support)
    return [each for each in result.coefficients if each.name in support]


def discovered(result: FitResult) -> list[Coefficient]:
    """The terms that had to earn their place: not those forced in, such as the scale of a noise."""
    forced = set(settings_of(result).get("forced") or settings_of(result)["estimator"]["keep"])
    return [each for each in selected(result) if each.name not in forced]


def other_quantities(result: FitResult) -> list[tuple[str, Quantity]]:
    """Estimates that are not coefficients, each with a label."""
    sizes = result.noise.sigma if result.noise else {}
    blurs = (result.noise and result.noise.measurement) or {}
    return [
        *((each.name, each) for each in result.contrasts),
        *((name.replace("_", " "), each) for name, each in result.derived.items()),
        *((f"σ of {name}", each) for name, each in sizes.items()),
        *((f"measurement noise of {name}", each) for name, each in blurs.items()),
    ]


def headline(result: FitResult) -> str:
    if settings_of(result)["estimator"]["method"] == "mle":
        return f"{counted(len(result.support), 'term')} fitted, with no selection"
    count = len(discovered(result))
    forced = f", {len(result.support) - count:,} forced in" * (count < len(result.support))
    return f"{counted(count, 'term') if count else 'No term'} selected{forced}"


def guarantee(result: FitResult) -> tuple[bool, str]:
    """Whether the tuning bounds false terms, and what it does promise."""
    estimator = settings_of(result)["estimator"]
    tuning, alpha = estimator["tuning"], percent(estimator["alpha"])
    if estimator["method"] == "mle":
        return False, "Nothing was selected: every candidate was fitted, so appearing here is no evidence for a term."
    if tuning not in ("error_control", "fdr"):
        how = _UNBOUNDED_TUNINGS.get(tuning) or f"The penalty was fixed by hand, at λ = {tuning:g}"
        return False, f"{how}; nothing bounds the chance that a term here is false."
    if eased := [name for name, weight in estimator["weights"].items() if weight < 1]:
        return False, f"Weights below 1 lowered the bar for {listing(eased)}, so the {alpha} bound does not cover them."
    promise = (
        f"the expected share of false terms among those selected to about {alpha}, so a few may be false"
        if tuning == "fdr"
        else f"the chance of selecting any false term to about {alpha}"
    )
    return True, f"The tuning holds {promise}, provided that the candidates include the true model."


def findings(result: FitResult) -> Iterator[str]:
    """What can be concluded."""
    terms, level = selected(result), percent(settings_of(result)["level"])
    bounded, promise = guarantee(result)
    if settings_of(result)["estimator"]["method"] != "mle" and not discovered(result):
        yield "No candidate passed the selection." + " None stands out from the noise in this record." * bounded
    elif bounded:
        yield promise + (" The warnings may weaken that." if warnings(result) else "")
    if clear := [each.name for each in terms if each.ci and not _holds_zero(each)]:
        which = "every term" if len(clear) == len(terms) else f"{len(clear):,} of {len(terms):,} terms"
        yield f"The {level} interval excludes zero for {which}: {listing(clear)}."
    if result.truth:
        false, missed = (listing(names) or "none" for names in (result.truth.false_terms, result.truth.missed_terms))
        yield f"The data were simulated, so the truth is known. False terms: {false}. Missed terms: {missed}."


def doubts(result: FitResult) -> Iterator[str]:
    """What cannot be concluded about particular terms."""
    terms, estimator = selected(result), settings_of(result)["estimator"]
    if unsure := [each.name for each in terms if _holds_zero(each)]:
        yield f"These terms may be zero after all, since their intervals reach it: {listing(unsure)}."
    yield from _first_few(
        [f"The data cannot tell {each.name} from {listing(each.rivals)}." for each in terms if each.rivals],
        "terms have such rivals",
    )
    without = by_reason((each.name, each.reason or "") for each in result.coefficients if not each.ci)
    yield from _first_few([f"No interval for {text}" for text in without], "reasons for a missing interval")
    dropped = by_reason((each.name, each.reason) for each in result.dropped)
    yield from _first_few([f"Could not be estimated: {text}" for text in dropped], "reasons for dropping a candidate")
    earned = {each.name for each in discovered(result)}
    if estimator["method"] != "mle" and (forced := [name for name in result.support if name not in earned]):
        yield f"Forced in by the request or the model, not selected by the data: {listing(forced)}."
    if estimator["exclude"]:
        yield f"Forced out by the request, and so never tested: {listing(estimator['exclude'])}."
    if terms and not estimator["refit"]:
        yield "The estimates are shrunk by the penalty. The intervals are the unpenalised fit's, and may not hold them."


def limits(result: FitResult) -> Iterator[str]:
    """What cannot be concluded from any fit of this kind."""
    settings = settings_of(result)
    bounded, promise = guarantee(result)
    if not bounded:
        yield promise
    if settings["estimator"]["method"] != "mle":
        yield "A term that is absent has not been shown to be zero: it may be too weak to see in this record."
    if result.data is None:
        yield "The estimate and its covariance were taken as given. Nothing here checks the fit that they came from."
    elif result.support:
        yield (
            "A term shows that one quantity helps to predict another, not that it causes it. Something unrecorded may"
            " drive both, and a term that was never a candidate may be the true one."
        )
    if len(result.support) > 1:
        yield f"Each interval holds at {percent(settings['level'])} by itself, not all of them together."


def warnings(result: FitResult) -> list[str]:
    return [check.message for check in result.diagnostics.values() if check.status == "warning"]


def _holds_zero(coefficient: Coefficient) -> bool:
    return coefficient.ci is not None and coefficient.ci[0] <= 0 <= coefficient.ci[1]


def _first_few(lines: list[str], others: str) -> list[str]:
    if len(lines) <= _MOST_LINES + 1:
        return lines
    return [*lines[:_MOST_LINES], f"{len(lines) - _MOST_LINES:,} more {others}."]
