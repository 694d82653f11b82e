"""Coefficients as CSV."""

import csv
import io

from driftfit.core.result.fit import FitResult

_HEADER = (
    *("name", "estimate", "std_error", "ci_lower", "ci_upper", "level", "p_value"),
    *("wald_lower", "wald_upper", "wald_p_value", "in_support", "rivals", "reason"),
)


def coefficients_csv(result: FitResult) -> str:
    """One row for each coefficient, with all its digits. What is null is an empty cell."""
    text, support, level = io.StringIO(), set(result.support), result.settings["level"]
    writer = csv.writer(text)
    writer.writerow(_HEADER)
    for each in result.coefficients:
        interval = (*(each.ci or (None, None)), level, each.p_value)
        wald = (*(each.wald_ci or (None, None)), each.wald_p_value)
        remarks = (str(each.name in support).lower(), _as_text(" | ".join(each.rivals)), _as_text(each.reason or ""))
        writer.writerow((_as_text(each.name), each.estimate, each.std_error, *interval, *wald, *remarks))
    return text.getvalue()


def _as_text(cell: str) -> str:
    """A leading quote keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
