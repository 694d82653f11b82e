"""A discrepancy in one sentence, and what to try. Nothing is advised that the fit has already done."""

from typing import Any, cast

from driftfit.core.result.fit import FitResult
from driftfit.core.spec.fit import MODELS
from driftfit.core.verdict.discrepancy import Discrepancy

_HALVES = "Fit each part by itself, with `start` and `end`, and trust only what stays."
_GROUPS = "Fit trajectories that are alike by themselves, and trust only what stays."


def reason(found: Discrepancy, result: FitResult) -> str:
    name, size = found.column, f"{found.factor:.2g} times" if found.factor < 99 else "over 100 times"
    much = f"{size} too {'large' if found.ratio > 1 else 'small'}"
    width = "wide" if found.ratio > 1 else "narrow"
    subject = (
        "The gaps between events" + f" of {name}" * (name != "event")
        if _has_events(result)
        else f"The residuals of {name}"
    )
    halves = "The first and the last trajectories" if _is_grouped(result) else "The two halves of the record"
    return {
        "escape": f"Simulations of the model run away, where {name} does not.",
        "spread": f"The model implies a variance of {name} that is {much}.",
        "distribution": f"The model gives {name} the wrong distribution: one part of it is {size} too {width}.",
        "autocorrelation": f"Over many rows, the model implies a movement of {name} whose variance is {much}.",
        "halves": f"{halves} disagree about {name}: each is off the fit by {size}.",
        "memory": f"{subject} follow one another, so the variance that they add up to is {much} in the model.",
        "regularity": f"{subject} have a variance that is {much} in the model.",
    }[found.aspect]


def advice(found: Discrepancy, result: FitResult) -> str:
    settings = cast(dict[str, Any], result.settings)
    model = settings["model"]
    if found.aspect == "halves":
        return _GROUPS if _is_grouped(result) else _HALVES
    remedies = MODELS[model["kind"]].remedies(model, found.aspect, found.ratio)
    if settings["estimator"]["scheme"] == "euler":
        return "A chain with these terms does not reproduce the record. Try " + " or ".join(remedies) + "."
    if forbidden := [name for name, choice in model.get("structure", {}).items() if choice is False]:
        remedies = [f"allowing `structure.{forbidden[0]}`", *remedies]
    if found.aspect in ("distribution", "spread") and result.data and not result.data.transform:
        remedies.append('`transform: "log"` if the column is positive and skewed')
    return f"Try {', '.join(remedies[:-1])}{', or ' * (len(remedies) > 1)}{remedies[-1]}."


def _has_events(result: FitResult) -> bool:
    return MODELS[cast(dict[str, Any], result.settings)["model"]["kind"]].has_events


def _is_grouped(result: FitResult) -> bool:
    return bool(result.data and result.data.trajectories > 1)
