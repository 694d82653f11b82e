"""The report of a fit."""

from driftfit.core.result.fit import Fit, FitResult
from driftfit.service.reports import fit_plots, structure
from driftfit.service.reports.page import render_page
from driftfit.service.wording import conclusions
from driftfit.service.wording.data import data_facts

_MODELS = {
    "dictionary": "Dictionary drift",
    "sde": "Diffusion given by formulas",
    "cox": "Cox process",
    "hawkes": "Hawkes process",
    "quadratic": "Estimate from another program",
}
_TUNINGS = {
    "error_control": "error control",
    "fdr": "false discovery rate",
    "cv": "cross-validation",
    "bic": "BIC",
    "aic": "AIC",
    "rate": "asymptotic rate",
}


def fit_report(fit: Fit) -> str:
    """One HTML page that needs no script and no other file."""
    result, details, settings = fit.result, fit.details, conclusions.settings_of(fit.result)
    terms, path, support = structure.entries(result), details.path or result.path, set(result.support)
    method, tuning = settings["estimator"]["method"], settings["estimator"]["tuning"]
    tuned = "" if method == "mle" else f", tuned by {_TUNINGS[tuning]}" if tuning in _TUNINGS else f", λ = {tuning:g}"
    return render_page(
        "fit.html",
        result=result,
        title=conclusions.headline(result),
        method=f"{_MODELS[settings['model']['kind']]} · {conclusions.METHODS[method]}{tuned}",
        equations=_fullest_first(result, terms),
        structured=bool(terms),
        findings=list(conclusions.findings(result)),
        limits=[*conclusions.doubts(result), *conclusions.limits(result)],
        warnings=conclusions.warnings(result),
        terms=[(each.name, each) for each in conclusions.selected(result)],
        constants=[(each.name, each) for each in result.coefficients if each.name not in support],
        others=conclusions.other_quantities(result),
        debiased=[(each.name, each) for each in result.debiased or []],
        facts=data_facts(result.data) if result.data else [],
        structure_plots=[structure.network(result, terms), structure.heat_map(result, terms)],
        interval_plots=[fit_plots.intervals(result)],
        path_plots=[fit_plots.penalty_path(path, result.support), fit_plots.criterion(path)],
        data_plots=[fit_plots.record(details.series, result.data)],
        residual_plots=[fit_plots.autocorrelations(details.residuals), fit_plots.quantiles(details.residuals)],
    )


def _fullest_first(result: FitResult, terms: list[structure.Entry]) -> list[str]:
    """The equations that have a selected term, then the others: a long list is folded after its first few."""
    columns, driven = result.data.columns if result.data else [], {entry.equation for entry in terms}
    if len(columns) != len(result.equations):
        return result.equations
    return [text for _, text in sorted(zip(columns, result.equations, strict=True), key=lambda e: e[0] not in driven)]
