"""Plots of a fit: its intervals, its penalty path, its data and its residuals."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator

from driftfit.core.result.base import listing
from driftfit.core.result.data import DataSummary
from driftfit.core.result.fit import Coefficient, FitResult, PenaltyPath, ResidualPlot, Series
from driftfit.service.reports.plot import (
    COLOURS,
    HALF,
    MUTED,
    NEGATIVE,
    POSITIVE,
    WIDE,
    Plot,
    colour,
    label,
    logarithmic_x,
)
from driftfit.service.wording.conclusions import selected, settings_of
from driftfit.service.wording.numbers import counted, percent

_MOST_INTERVALS = 30
_MOST_SERIES = 9


def intervals(result: FitResult) -> Plot | None:
    terms = selected(result)
    if not terms:
        return None
    clearest = {each.name for each in sorted(terms, key=_clarity, reverse=True)[:_MOST_INTERVALS]}
    shown, level = [each for each in terms if each.name in clearest], percent(settings_of(result)["level"])

    def draw(figure: FigureBase) -> None:
        axes, rows = figure.subplots(), range(len(shown))
        inks = [POSITIVE if each.estimate > 0 else NEGATIVE for each in shown]
        axes.axvline(0, color="#555555", linewidth=0.8)
        axes.hlines(rows, *np.transpose([each.ci or [each.estimate] * 2 for each in shown]), colors=inks, linewidth=2)
        fills = [ink if each.ci else "white" for each, ink in zip(shown, inks, strict=True)]
        axes.scatter([each.estimate for each in shown], rows, 24, fills, edgecolors=inks, zorder=3)
        if result.truth:
            truths = [result.truth.values.get(each.name, 0) for each in shown]
            axes.scatter(truths, rows, 110, "black", marker="|", linewidths=1, zorder=4)
        axes.set_yticks(rows, [label(each.name, 36) for each in shown])
        axes.set(ylim=(len(shown) - 0.4, -0.6), xlabel=f"coefficient, with its {level} interval", axisbelow=True)
        axes.grid(axis="y")

    caption = "Each coefficient is in its own units. An interval may be narrower than its dot."
    caption += " A hollow dot has none." * any(not each.ci for each in shown)
    caption += " A black stroke marks the truth." * bool(result.truth)
    caption += f" These are the {len(shown)} clearest of {len(terms):,} terms." * (len(shown) < len(terms))
    alt = f"Estimates and {level} intervals of {listing([each.name for each in shown])}."
    return Plot("Intervals", caption, alt, (WIDE, 0.8 + 0.21 * len(shown)), draw)


def penalty_path(path: PenaltyPath | None, support: list[str]) -> Plot | None:
    if not path or not path.estimates or len(path.penalties) < 2:
        return None
    chosen = set(support)
    named = [name for name in path.estimates if name in chosen][: len(COLOURS)]

    def draw(figure: FigureBase) -> None:
        axes, kinds = figure.subplots(), {}
        for name, values in path.estimates.items():
            if name in named:
                (kinds[label(name, 30)],) = axes.plot(path.penalties, values, color=colour(named.index(name)), zorder=3)
        for name, values in path.estimates.items():
            if name not in named:
                kind, style = ("also selected", "-") if name in chosen else ("not selected", ":")
                (kinds[kind],) = axes.plot(path.penalties, values, style, color=MUTED, linewidth=1)
        _penalty_axis(axes, path, "penalised estimate")
        axes.legend(kinds.values(), kinds.keys(), loc="upper left", bbox_to_anchor=(1, 1))

    caption = "Terms enter from the left as the penalty falls; only the first to enter are drawn. "
    caption += (
        "The support need not be a point of this path: the tuning also tests terms one by one."
        if path.chosen is None
        else "The dashed line marks the penalty that was used."
    )
    alt = f"Penalised estimates of {counted(len(path.estimates), 'term')} against the penalty."
    return Plot("Penalty path", caption, alt, (WIDE, 3.2), draw)


def criterion(path: PenaltyPath | None) -> Plot | None:
    if not path or not path.criterion or len(path.penalties) < 2:
        return None
    scores = path.criterion

    def draw(figure: FigureBase) -> None:
        axes = figure.subplots()
        axes.plot(path.penalties, scores, color=colour(0))
        _penalty_axis(axes, path, "criterion")

    caption = "The tuning took the lowest point. Where the curve is flat there, other supports do about as well."
    return Plot("Tuning", caption, "The tuning criterion against the penalty.", (WIDE, 2.2), draw)


def record(series: list[Series], data: DataSummary | None) -> Plot | None:
    if not series or not data:
        return None
    shown = series[:_MOST_SERIES]
    columns = 1 if len(shown) <= 3 else 2 if len(shown) == 4 else 3
    rows = math.ceil(len(shown) / columns)

    def draw(figure: FigureBase) -> None:
        for place, each in enumerate(shown):
            axes = figure.add_subplot(rows, columns, place + 1)
            values = np.array(each.values, float)
            axes.plot(each.time, values, color=colour(0), linewidth=0.8, marker="." if len(values) < 30 else "")
            axes.set_title(label(each.name, 36))
            axes.locator_params(nbins=4)
        origin = f" from {data.time_origin}" if data.time_origin else ""
        figure.supxlabel(label(f"time ({data.time_unit}){origin}", 100), fontsize=9)

    caption = "A few hundred points of each series, so fast changes may not show."
    caption += " The values are logarithms." * (data.transform == "log")
    caption += f" Only the first {len(shown)} are drawn." * (max(len(series), len(data.columns)) > len(shown))
    alt = f"{listing([each.name for each in shown], _MOST_SERIES)} against time."
    return Plot("The record", caption, alt, (WIDE, 0.6 + 1.25 * rows), draw)


def autocorrelations(residuals: list[ResidualPlot]) -> Plot | None:
    if not residuals:
        return None

    def draw(figure: FigureBase) -> None:
        axes, chance = figure.subplots(), 1.96 / math.sqrt(min(each.count for each in residuals))
        axes.axhspan(-chance, chance, color="#e8ebee")
        for place, each in enumerate(residuals):
            axes.plot(np.arange(len(each.autocorrelations)) + 1, each.autocorrelations, ".-", color=colour(place))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel="lag", ylabel="autocorrelation")
        _legend(figure, axes, residuals)

    caption = "White noise stays within the grey band at about 19 lags in 20."
    alt = f"Autocorrelation of the residuals of {listing([each.name for each in residuals])}."
    return Plot("Are the residuals white?", caption, alt, (HALF, 3.3), draw)


def quantiles(residuals: list[ResidualPlot]) -> Plot | None:
    if not residuals:
        return None

    def draw(figure: FigureBase) -> None:
        axes = figure.subplots()
        for place, each in enumerate(residuals):
            axes.plot(each.expected_quantiles, each.observed_quantiles, ".", color=colour(place), markersize=4)
        _legend(figure, axes, residuals)
        axes.axline((0, 0), slope=1, color=MUTED, linewidth=1, zorder=0)
        axes.set(xlabel="normal quantile", ylabel="standardised residual")

    caption = "Noise of the shape that the model assumes follows the line. Steeper ends mean heavy tails."
    alt = f"Quantiles of the residuals of {listing([each.name for each in residuals])} against normal quantiles."
    return Plot("Do they have the assumed shape?", caption, alt, (HALF, 3.3), draw)


def _clarity(coefficient: Coefficient) -> float:
    return abs(coefficient.estimate) / (coefficient.std_error or math.inf)


def _penalty_axis(axes: Axes, path: PenaltyPath, quantity: str) -> None:
    if path.chosen:
        axes.axvline(path.chosen, color="#333333", linestyle="--", linewidth=1)
    logarithmic_x(axes)
    axes.invert_xaxis()
    axes.set(xlabel="penalty λ", ylabel=quantity)


def _legend(figure: FigureBase, axes: Axes, residuals: list[ResidualPlot]) -> None:
    figure.legend(axes.lines, [label(each.name, 14) for each in residuals], loc="outside upper center", ncols=3)
