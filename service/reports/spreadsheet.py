"""Coefficients as CSV."""

import csv
import io
import re

from driftfit.core.result.fit import FitResult

_HEADER = (
    *("name", "estimate", "std_error", "ci_lower", "ci_upper", "level", "p_value"),
    *("wald_lower", "wald_upper", "wald_p_value", "in_support", "rivals", "reason", "note", "probability"),
)
# Where the list separator is a semicolon or a tab, a spreadsheet starts a new cell there too.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[ \"]*[=+\-@])")


def coefficients_csv(result: FitResult) -> str:
    """One row for each coefficient, with all its digits. What is null is an empty cell."""
    text, support, level = io.StringIO(), set(result.support), result.settings["level"]
    writer = csv.writer(text)
    writer.writerow(_HEADER)
    for each in result.coefficients:
        interval = (*(each.ci or (None, None)), level, each.p_value)
        wald = (*(each.wald_ci or (None, None)), each.wald_p_value)
        texts = (" | ".join(each.rivals), each.reason or "", each.note or "")
        remarks = (str(each.name in support).lower(), *map(_as_text, texts))
        writer.writerow(
            (_as_text(each.name), each.estimate, each.std_error, *interval, *wald, *remarks, each.probability)
        )
    return text.getvalue()


def _as_text(cell: str) -> str:
    """A leading quote keeps a spreadsheet from running the cell as a formula."""
    return _FORMULA.sub(r"\1'", cell)
