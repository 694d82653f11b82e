"""What a fit shows, and what it does not. Every sentence follows from the result."""

from collections.abc import Iterator
from typing import Any, cast

from driftfit.core.result.base import listing
from driftfit.core.result.fit import Coefficient, FitResult
from driftfit.core.spec.fit import MODELS
from driftfit.core.spec.model import ModelBase
from driftfit.core.wording.data import by_reason
from driftfit.core.wording.numbers import counted, percent

_UNBOUNDED_TUNINGS = {
    "cv": "Cross-validation chose the penalty. It aims at prediction and often keeps false terms",
    "aic": "AIC chose the penalty. It aims at prediction and often keeps false terms",
    "bic": "BIC chose the penalty. It finds the true terms as the record grows without end",
    "rate": "The penalty follows an asymptotic rate. It finds the true terms as the record grows without end",
}
_MOST_LINES = 3


def settings_of(result: FitResult) -> dict[str, Any]:
    return cast(dict[str, Any], result.settings)


def selected(result: FitResult) -> list[Coefficient]:
    """The coefficients of the support."""
    support = set(result.support)
    return [each for each in result.coefficients if each.name in support]


def doubtful(result: FitResult) -> list[Coefficient]:
    """The other terms of the best model, but for constants and baselines."""
    names = set(settings_of(result).get("doubtful", ()))
    return [each for each in result.coefficients if each.name in names]


def _discovered(result: FitResult) -> list[Coefficient]:
    """The terms that had to earn their place: not those forced in, such as the scale of a noise."""
    forced = set(settings_of(result)["forced"])
    return [each for each in selected(result) if each.name not in forced]


def headline(result: FitResult) -> str:
    if settings_of(result)["estimator"]["method"] == "mle":
        return f"{counted(len(result.support), 'term')} fitted, with no selection"
    count = len(_discovered(result))
    forced = f", {len(result.support) - count:,} forced in" * (count < len(result.support))
    unsure = f", {len(doubtful(result)):,} in doubt" * bool(doubtful(result))
    return f"{counted(count, 'term') if count else 'No term'} selected{forced}{unsure}"


def _guarantee(result: FitResult) -> tuple[bool, str]:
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
    bounded, promise = _guarantee(result)
    if not settings_of(result)["candidates"]:
        yield "There was no candidate to select: the model was fitted as it was given."
    elif settings_of(result)["estimator"]["method"] != "mle" and not _discovered(result):
        none = "No candidate passed the selection." + " None stands out from the noise in this record." * bounded
        yield "No single term is beyond doubt in this record." if doubtful(result) else none
    elif bounded:
        rivalled = " A term with rivals may stand in for the true one." * any(each.rivals for each in terms)
        yield promise + rivalled + " The warnings may weaken that." * bool(warnings(result))
    if clear := [each.name for each in terms if each.ci and not _holds_zero(each)]:
        which = "" if len(terms) == 1 else f"{len(clear):,} of the {len(terms):,} terms: "
        named = (
            f"every {'selected ' * bool(doubtful(result))}term"
            if 1 < len(clear) == len(terms)
            else which + listing(clear)
        )
        yield f"The {level} interval excludes zero for {named}."
    if result.truth:
        false, missed = (listing(names) or "none" for names in (result.truth.false_terms, result.truth.missed_terms))
        yield f"The data were simulated, so the truth is known. False terms: {false}. Missed terms: {missed}."


def doubts(result: FitResult) -> Iterator[str]:
    """What cannot be concluded about particular terms."""
    terms, estimator = selected(result), settings_of(result)["estimator"]
    if unsure := [each.name for each in terms if _holds_zero(each)]:
        yield f"The interval reaches zero for {listing(unsure)}: a term can be selected and still be zero or tiny."
    if others := doubtful(result):
        yield f"The best model also has {listing([each.name for each in others])}, but the data leave room for doubt."
    yield from _first_few(
        [f"The data cannot tell {each.name} from {listing(each.rivals)}." for each in terms + others if each.rivals],
        "terms have such rivals",
    )
    if without := [each.name for each in result.coefficients if not each.ci]:
        yield f"Do not quote the estimates of {listing(without)}: the data support no interval. The table says why."
    dropped = by_reason((each.name, each.reason) for each in result.dropped)
    yield from _first_few([f"Left out of the fit: {text}" for text in dropped], "reasons for dropping a candidate")
    earned = {each.name for each in _discovered(result)}
    if estimator["method"] != "mle" and (forced := [name for name in result.support if name not in earned]):
        yield f"Forced in by the request or the model, not selected by the data: {listing(forced)}."
    if estimator["exclude"]:
        yield f"Forced out by the request, and so never tested: {listing(estimator['exclude'])}."
    if terms and not estimator["refit"]:
        yield "The estimates are shrunk by the penalty. The intervals are the unpenalised fit's, and may not hold them."


def limits(result: FitResult) -> Iterator[str]:
    """What cannot be concluded from any fit of this kind."""
    settings = settings_of(result)
    bounded, promise = _guarantee(result)
    if not bounded and result.support:
        yield promise
    if settings["estimator"]["method"] != "mle" and len(_discovered(result)) < settings["candidates"]:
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


def verdict(result: FitResult) -> tuple[str, list[str]]:
    """A heading, and the lines below it: the reason, what to try, and what else the record holds."""
    if result.verdict is None:
        return "", []
    found = (f"{name.replace('_', ' ')} ({listing(each.columns, 3)})" for name, each in result.structure.items())
    lines = [
        result.verdict.reason,
        result.verdict.advice,
        result.structure and f"Also in the model: {'; '.join(found)}.",
    ]
    return f"Verdict: {result.verdict.status}", [line for line in lines if isinstance(line, str)]


def warnings(result: FitResult) -> list[str]:
    return [check.message for check in result.diagnostics.values() if check.status == "warning"]


def _holds_zero(coefficient: Coefficient) -> bool:
    return coefficient.ci is not None and coefficient.ci[0] <= 0 <= coefficient.ci[1]


def _first_few(lines: list[str], others: str) -> list[str]:
    if len(lines) <= _MOST_LINES + 1:
        return lines
    return [*lines[:_MOST_LINES], f"{len(lines) - _MOST_LINES:,} more {others}."]


def model_of(result: FitResult) -> type[ModelBase]:
    return MODELS[settings_of(result)["model"]["kind"]]
