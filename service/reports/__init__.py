"""Results as things to pass on: a self-contained page, or a table for a spreadsheet."""

from driftfit.service.reports.fit_page import fit_report
from driftfit.service.reports.spreadsheet import coefficients_csv
from driftfit.service.reports.study_page import study_report

__all__ = ["coefficients_csv", "fit_report", "study_report"]
