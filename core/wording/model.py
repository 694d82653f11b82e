"""What was asked for, and how to read the equations, in words."""

from driftfit.core.result.fit import FitResult
from driftfit.core.wording.conclusions import model_of, settings_of
from driftfit.core.wording.numbers import counted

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
    model, method, tuning = model_of(result), settings["estimator"]["method"], settings["estimator"]["tuning"]
    tuned = "" if method == "mle" else f", tuned by {_TUNINGS[tuning]}" if tuning in _TUNINGS else f", λ = {tuning:g}"
    parts = [model.title, _METHODS[method] + tuned, counted(settings["candidates"], "candidate")]
    if result.data:
        parts.append(counted(result.data.rows, "row" if model.has_steps else "event"))
    return " · ".join(parts)


def equation_notes(result: FitResult) -> list[str]:
    """What a reader of the equations must know: above all, what could have been in them."""
    if not (data := result.data):
        return []
    notes = [
        model_of(result).in_words(settings_of(result)["model"]),
        f"Unit of time: {data.time_unit}.",
        "Each name stands for the logarithm of its column." * (data.transform == "log"),
        "The noise varies with the state; its average size is shown."
        * bool(result.noise and result.noise.state_dependent),
    ]
    return [note for note in notes if note]


def likelihood(result: FitResult) -> list[str]:
    figures = {"Log-likelihood": result.log_likelihood, "AIC": result.aic, "BIC": result.bic}
    if known := [f"{name} {value:,.2f}" for name, value in figures.items() if value is not None]:
        return [f"{'; '.join(known)}.", "Among fits of the same rows and columns, the lower AIC or BIC is the better."]
    return []
