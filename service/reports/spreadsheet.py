"""The coefficients of a fit and the table of a batch, as files for other programs."""

import csv
import io
import re
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from pydantic_core import to_json

from driftfit.core.result.batch import BatchResult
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


def write_batch_table(result: BatchResult, destination: Path, form: Literal["csv", "parquet", "json"]) -> None:
    rows = result.table
    if form == "json":
        destination.write_bytes(to_json(rows))
    elif form == "parquet":
        pl.DataFrame([_typed(name, [row[name] for row in rows]) for name in rows[0]]).write_parquet(destination)
    else:
        with destination.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(map(_as_cell, cells) for cells in (rows[0], *(row.values() for row in rows)))


def _typed(name: str, values: list[bool | int | float | str | None]) -> pl.Series:
    """A column has its type even where it holds no value."""
    field = name.rpartition(".")[2]
    if field in ("start_date", "end_date"):
        return pl.Series(name, np.array(values, "datetime64[us]"))
    if any(value is not None for value in values):
        return pl.Series(name, values)
    return pl.Series(name, values, pl.String if field in ("error", "verdict", "reason", "structure") else pl.Float64)


def _as_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return _as_text(value) if isinstance(value, str) else value


def _as_text(cell: str) -> str:
    """A leading quote keeps a spreadsheet from running the cell as a formula."""
    return _FORMULA.sub(r"\1'", cell)
