"""What was asked for, and how to read the equations, in words."""

from driftfit.core.result.base import listing
from driftfit.core.result.fit import FitResult
from driftfit.service.wording.conclusions import settings_of
from driftfit.service.wording.numbers import counted

_MODELS = {
    "dictionary": "Dictionary drift",
    "sde": "Diffusion given by formulas",
    "cox": "Cox process",
    "hawkes": "Hawkes process",
    "quadratic": "Estimate from another program",
}
_METHODS = {
    "adaptive_lasso": "adaptive Lasso",
    "lasso": "Lasso",
    "mle": "unpenalised fit",
    "bridge": "Bridge estimator",
    "po": "P-O estimator",
}
_TUNINGS = {
    "error_control": "error control",
    "fdr": "false discovery rate",
    "cv": "cross-validation",
    "bic": "BIC",
    "aic": "AIC",
    "rate": "asymptotic rate",
}


def summary(result: FitResult) -> str:
    settings = settings_of(result)
    kind, method, tuning = settings["model"]["kind"], settings["estimator"]["method"], settings["estimator"]["tuning"]
    tuned = "" if method == "mle" else f", tuned by {_TUNINGS[tuning]}" if tuning in _TUNINGS else f", λ = {tuning:g}"
    parts = [_MODELS[kind], _METHODS[method] + tuned, counted(settings["candidates"], "candidate")]
    if result.data:
        parts.append(counted(result.data.rows, "event" if kind == "hawkes" else "row"))
    return " · ".join(parts)


def equation_notes(result: FitResult) -> list[str]:
    """What a reader of the equations must know: above all, what could have been in them."""
    if not (data := result.data):
        return []
    notes = [
        _candidates(result),
        f"Unit of time: {data.time_unit}.",
        "Each name stands for the logarithm of its column." * (data.transform == "log"),
        "The noise varies with the state; its average size is shown."
        * bool(result.noise and result.noise.state_dependent),
    ]
    return [note for note in notes if note]


def _candidates(result: FitResult) -> str:
    model = settings_of(result)["model"]
    match model["kind"]:
        case "dictionary":
            degree = model["polynomial"]
            parts = [
                degree and ("linear terms" if degree == 1 else f"monomials up to degree {degree}"),
                listing(model["terms"]),
                model["shared"] and counted(len(model["shared"]), "shared field"),
            ]
            return f"Candidates: {'; '.join(part for part in parts if part) or 'none'}."
        case "sde":
            noises = {name: row if isinstance(row, str) else ", ".join(row) for name, row in model["diffusion"].items()}
            stated = [f"d{name} = ({drift}) dt + ({noises[name]}) dW" for name, drift in model["drift"].items()]
            return f"The model was {listing(stated, 3)}."
        case "cox" if model["intensity"]:
            return f"The model was λ = {model['intensity']}."
    return ""
