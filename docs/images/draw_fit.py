"""Draws fit.png, the README's picture, from three of the report's plots: python docs/images/draw_fit.py"""

from pathlib import Path

from driftfit.core.fitting import run_fit
from driftfit.core.spec.fit import FitRequest
from driftfit.core.tables import read_file
from driftfit.service.reports import fit_plots, structure
from driftfit.service.reports.plot import Plot

HERE = Path(__file__).parent

table = read_file(HERE.parents[1] / "examples" / "fmri_timeseries.csv")
fit = run_fit(table, FitRequest.model_validate({"data": {"dt": 1.89, "time_unit": "second"}}))
result, terms = fit.result, structure.entries(fit.result)
links = [f"{term.equation}:{term.term}" for term in terms if term.equation != term.term]
panels = {
    f"One of {len(result.data.columns)} fMRI signals": fit_plots.record(fit.details.series[5:6], result),
    "The links between them": fit_plots.intervals(result.model_copy(update={"support": links})),
    f"{len(result.support)} terms of {result.settings['candidates']} candidates": structure.network(result, terms),
}


def draw(figure):
    left, right = figure.subfigures(1, 2, width_ratios=(1.1, 1))
    parts = (*left.subfigures(2, 1, height_ratios=(1, 1.55)), right)
    for (title, plot), part in zip(panels.items(), parts, strict=True):
        plot.draw(part)
        part.suptitle(title, fontsize=10, fontweight="bold")


(HERE / "fit.png").write_bytes(Plot("", "", "", (9, 4.4), draw).render("png", dpi=120))
