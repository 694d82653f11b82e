"""A forecast as a short table for each column."""

import math
from typing import cast

from driftfit.core.result.base import listing
from driftfit.core.result.forecast import ColumnForecast, ForecastResult
from driftfit.core.wording.numbers import alike, counted, number, percent
from driftfit.core.wording.sections import Grid, Line, Section, facts, filled

_MOST_COLUMNS, _MOST_STEPS = 12, 12


def forecast_sections(result: ForecastResult) -> list[Section]:
    settings, steps = result.settings, len(result.time) - 1
    horizon, dt = (number(cast(float, settings[name])) for name in ("horizon", "dt"))
    rows = _some_rows(steps)
    pairs = [
        ("Ahead", f"{horizon}, in {counted(steps, 'step')} of {dt}; unit: {settings['time_unit']}"),
        ("Paths", f"{settings['paths']:,}, from seed {settings['seed']}"),
        ("Shown", f"{len(rows)} of {steps + 1:,} times; the first is the end of the record"),
    ]
    if others := [column.name for column in result.columns[_MOST_COLUMNS:]]:
        pairs.append(("Not shown", listing(others)))
    times = result.dates or [f"{time:z.12g}" for time in result.time]
    heading = "date" if result.dates else "time"
    return filled(
        Section("Forecast", facts(pairs)),
        *(
            Section(column.name, [_grid(column, rows, heading, [times[row] for row in rows])])
            for column in result.columns[:_MOST_COLUMNS]
        ),
        Section("Notes", [Line(text, "point") for text in result.notes]),
    )


def _some_rows(steps: int) -> list[int]:
    """The start, the first step and the last, and even ones between."""
    return sorted({*range(0, steps, math.ceil(steps / _MOST_STEPS)), 1, steps})


def _grid(column: ColumnForecast, rows: list[int], heading: str, times: list[str]) -> Grid:
    series = [column.mean, *(band.values for band in column.quantiles)]
    spread = min((column.std[row] for row in rows[1:] if column.std[row]), default=0.0)
    figures = iter(alike([values[row] for row in rows for values in series], spread))
    header = [heading, "mean", *(percent(band.probability) for band in column.quantiles)]
    return Grid(header, [[time, *(next(figures) for _ in series)] for time in times])
