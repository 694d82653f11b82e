"""Time rescaling: on the clock ∫λ dt of a right model, the gaps between events are independent and exponential."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from pydantic import JsonValue
from scipy import special

from driftfit.core.arrays import Indices, Vector
from driftfit.core.checks.residuals import residual_checks
from driftfit.core.result.base import Check, listing
from driftfit.core.result.fit import ResidualPlot
from driftfit.core.tables import Table
from driftfit.core.tables.labels import labelled_rows

_FEWEST_GAPS = 20
_MOST_CELLS = 2 * 10**6
_CHANCE = 0.01
# Long records make any departure significant. A smaller one than this does no harm.
_SLIGHT_DISTANCE = 0.01


def rescaled_gaps(starts: Vector, widths: Vector, random: np.random.Generator) -> Vector:
    """Each event is known only to lie in an interval of the rescaled clock, and gets a uniform place in it."""
    return np.diff(np.sort(starts + widths * random.random(len(starts))))


def gaps_between_ticks(ends: Vector, widths: Vector, random: np.random.Generator) -> Vector:
    """From the end of each interval that has events to the first event of the next, whose place in it is drawn."""
    inside = -np.log1p(np.expm1(-widths) * random.random(len(widths)))
    gaps: Vector = np.maximum(np.diff(ends) - widths[1:], 0) + inside[1:]
    return gaps


def event_rows(
    table: Table, names: Sequence[str], rows: Indices, rates: Vector, times: Vector, gaps: Vector
) -> pl.DataFrame:
    """These `rows` of the table, counted from 0, with each one's intensity, rescaled time and rescaled gap."""
    figures = {"intensity(event)": rates, "rescaled_time(event)": times, "rescaled_gap(event)": gaps}
    return labelled_rows([pl.Series("row", rows + 1.0), *table.cells.slice(names, 0, table.rows)[rows]], figures)


def rescaling_checks(gaps: Mapping[str, Vector], remedy: str) -> tuple[dict[str, Check], list[ResidualPlot]]:
    """Kolmogorov and Smirnov's test of each type's gaps, and the whiteness of their normal scores."""
    uniform = {name: -np.expm1(-own) for name, own in gaps.items() if len(own) >= _FEWEST_GAPS}
    if not uniform:
        unknown = Check(status="unknown", message=f"It takes more than {_FEWEST_GAPS} events of one type to tell.")
        return {"time_rescaling": unknown, "whiteness": unknown}, []
    width = min(max(map(len, uniform.values())), _MOST_CELLS // len(uniform))
    scores = np.full((len(uniform), width), np.nan)
    for row, own in zip(scores, uniform.values(), strict=True):
        row[: len(own)] = special.ndtri(np.clip(own[:width], 0.1 / len(own), 1 - 0.1 / len(own)))
    checks, plots = residual_checks(list(uniform), scores)
    return {"time_rescaling": _uniformity(uniform, remedy), "whiteness": checks["whiteness"]}, plots


def _uniformity(samples: Mapping[str, Vector], remedy: str) -> Check:
    distances, p_values = {}, {}
    for name, own in samples.items():
        count = len(own)
        distances[name] = float(np.abs(np.sort(own) - (np.arange(count) + 0.5) / count).max() + 0.5 / count)
        p_values[name] = min(float(special.kolmogorov(np.sqrt(count) * distances[name])) * len(samples), 1.0)
    failing = [name for name in samples if p_values[name] < _CHANCE and distances[name] > _SLIGHT_DISTANCE]
    values: dict[str, JsonValue] = {"p_value": min(p_values.values()), "ks_distance": {**distances}}
    if not failing:
        message = "Rescaled by the fitted intensity, the gaps between events look exponential, as they should."
        return Check(status="ok", message=message, values=values)
    message = f"Rescaled by the fitted intensity, the gaps of {listing(failing)} are not exponential. {remedy}"
    return Check(status="warning", message=message, values=values)
