"""Results as data frames."""

import numpy as np
import polars as pl

from driftfit.core.result.fit import FitResult
from driftfit.core.result.forecast import ForecastResult

_FIGURES = "estimate", "std_error", "ci_lower", "ci_upper", "level", "p_value", "wald_lower", "wald_upper"
_COEFFICIENTS = pl.Schema(
    {"name": pl.String()}
    | dict.fromkeys((*_FIGURES, "wald_p_value"), pl.Float64())
    | {"in_support": pl.Boolean(), "rivals": pl.List(pl.String)}
    | {"reason": pl.String(), "note": pl.String(), "probability": pl.Float64()}
)


def coefficient_frame(result: FitResult) -> pl.DataFrame:
    """With the columns of the CSV."""
    support, level, no_interval = set(result.support), result.settings["level"], (None, None)
    rows = [
        dict(each)
        | dict(zip(("ci_lower", "ci_upper"), each.ci or no_interval, strict=True))
        | dict(zip(("wald_lower", "wald_upper"), each.wald_ci or no_interval, strict=True))
        | {"level": level, "in_support": each.name in support}
        for each in result.coefficients
    ]
    return pl.DataFrame({name: [row[name] for row in rows] for name in _COEFFICIENTS}, _COEFFICIENTS).fill_nan(None)


def forecast_frame(result: ForecastResult) -> pl.DataFrame:
    """Users' names are values here and not headings, so none can clash with another heading."""
    times = pl.DataFrame({"time": result.time})
    if result.dates:
        dates = np.array(result.dates, "datetime64")
        is_daily = np.can_cast(dates.dtype, "datetime64[D]")
        times = times.with_columns(date=pl.Series(dates.astype("datetime64[D]" if is_daily else "datetime64[us]")))
    return pl.concat(
        times.select(pl.lit(each.name).alias("column"), pl.all()).hstack(
            pl.DataFrame({"mean": each.mean, "std": each.std} | {f"q{q.probability}": q.values for q in each.quantiles})
        )
        for each in result.columns
    )
