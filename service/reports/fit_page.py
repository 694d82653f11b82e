"""The report of a fit."""

from driftfit.core.formulas import quote
from driftfit.core.process.hidden import velocity
from driftfit.core.result.fit import Fit, FitResult
from driftfit.core.wording import conclusions, estimates, model, modes
from driftfit.core.wording.data import data_facts
from driftfit.service.reports import fit_plots, structure
from driftfit.service.reports.page import render_page


def fit_report(fit: Fit) -> str:
    """One HTML page that needs no script and no other file."""
    result, details = fit.result, fit.details
    terms, path = structure.entries(result), details.path or result.path
    return render_page(
        "fit.html",
        result=result,
        title=conclusions.headline(result),
        summary=model.summary(result),
        equations=_fullest_first(result, terms),
        equation_notes=model.equation_notes(result),
        structured=bool(terms),
        findings=list(conclusions.findings(result)),
        limits=[*conclusions.doubts(result), *conclusions.limits(result)],
        verdict=conclusions.verdict(result),
        warnings=conclusions.warnings(result),
        table=estimates.table,
        terms=estimates.terms(result),
        doubtful=estimates.doubtful_terms(result),
        constants=estimates.constants(result),
        others=estimates.others(result),
        derived=estimates.derived(result),
        derived_shown=estimates.derived_shown(result),
        derived_notes=estimates.derived_notes(result),
        fixed_points=list(modes.fixed_points(result)),
        likelihood=model.likelihood(result),
        debiased=[(each.name, each) for each in result.debiased or []],
        facts=data_facts(result.data) if result.data else [],
        structure_plots=[structure.network(result, terms), structure.heat_map(result, terms)],
        interval_plots=[fit_plots.intervals(result)],
        path_plots=[fit_plots.penalty_path(path, result.support), fit_plots.criterion(path)],
        data_plots=[fit_plots.record(details.series, result)],
        residual_plots=[fit_plots.autocorrelations(details.residuals), fit_plots.quantiles(details.residuals)],
    )


def _fullest_first(result: FitResult, terms: list[structure.Entry]) -> list[str]:
    """The equations that have a selected term, then the others: a long list is folded after its first few."""
    driven = tuple({f"d{quote(name)} =" for entry in terms for name in (entry.equation, velocity(entry.equation))})
    return sorted(result.equations, key=lambda text: not text.startswith(driven))
