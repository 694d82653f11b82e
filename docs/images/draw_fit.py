"""Draws fit.png, the README's picture, from two of the report's plots: python docs/images/draw_fit.py"""

from pathlib import Path

from driftfit.core.fitting import run_fit
from driftfit.core.spec.fit import FitRequest
from driftfit.core.tables import read_file
from driftfit.service.reports import fit_plots, structure
from driftfit.service.reports.plot import Plot

HERE = Path(__file__).parent

table = read_file(HERE.parents[1] / "examples" / "fmri_timeseries.csv")
result = run_fit(table, FitRequest.model_validate({"data": {"dt": 1.89}})).result
plots = structure.network(result, structure.entries(result)), fit_plots.intervals(result)


def draw(figure):
    for plot, part in zip(plots, figure.subfigures(1, 2, width_ratios=(1, 1.15)), strict=True):
        plot.draw(part)


(HERE / "fit.png").write_bytes(Plot("", "", "", (9, 4.1), draw).render("png", dpi=110))
