"""A fit as the command line prints it."""

from driftfit.core.result.fit import FitResult
from driftfit.core.wording.fit import fit_sections
from driftfit.core.wording.text import as_text


def result_text(result: FitResult, width: int | None, styled: bool) -> str:
    return as_text(fit_sections(result), width, styled)
