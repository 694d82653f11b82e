"""Which variable drives which: the network, and the heat map of equations against terms."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.figure import FigureBase
from matplotlib.patches import FancyArrowPatch

from driftfit.core.formulas import parse
from driftfit.core.process.hidden import velocity
from driftfit.core.result.base import listing
from driftfit.core.result.fit import FitResult
from driftfit.core.wording.conclusions import doubtful, model_of, selected, settings_of
from driftfit.core.wording.numbers import counted
from driftfit.service.reports.plot import (
    HALF,
    MUTED,
    NEGATIVE,
    POSITIVE,
    SIGNED,
    WIDE,
    Plot,
    label,
    name_ticks,
    signed_scale,
)

_IN_EQUATION = re.compile(r"(\w+'*|`(?:[^`]|``)+`):(.+)")
_MOST_NODES, _MOST_LINKS = 40, 150
_FEW = 12
_MOST_CELLS_ACROSS = 100


@dataclass(frozen=True)
class Entry:
    """A term of the best model, in one equation. `sources` are the variables in it."""

    equation: str
    term: str
    sources: tuple[str, ...]
    estimate: float
    is_clear: bool


def entries(result: FitResult) -> list[Entry]:
    """Empty for the kinds of model whose coefficients belong to no one equation."""
    if not model_of(result).has_network:
        return []
    support = set(result.support)
    # A velocity counts as its column.
    found, owners = [], {spell(name): name for spell in (velocity, str) for name in variables(result)}
    for each in selected(result) + doubtful(result):
        if parts := _IN_EQUATION.fullmatch(each.name):
            sources = tuple(dict.fromkeys(owners[name] for name in parse(parts[2]).names if name in owners))
            is_clear = each.name in support and each.ci is not None and each.ci[0] * each.ci[1] > 0
            found.append(Entry(owners[parse(parts[1]).names[0]], parts[2], sources, each.estimate, is_clear))
    return found


def network(result: FitResult, terms: list[Entry]) -> Plot | None:
    """None where there is no link. Where they are too many to follow, only the hubs."""
    links: dict[tuple[str, str], list[Entry]] = {}
    for entry in terms:
        for source in entry.sources:
            if source != entry.equation:
                links.setdefault((source, entry.equation), []).append(entry)
    nodes, linked = variables(result), {name for pair in links for name in pair}
    if not links:
        return None
    if len(linked) > _MOST_NODES or len(links) > _MOST_LINKS:
        return _hubs(list(links))
    hidden = len(nodes) - len(linked) if len(nodes) > _MOST_NODES else 0
    nodes = [name for name in nodes if name in linked or not hidden]
    angles = np.pi / 2 - 2 * np.pi * np.arange(len(nodes)) / len(nodes) + np.pi / 2 * (len(nodes) == 2)
    places = {name: (float(np.cos(angle)), float(np.sin(angle))) for name, angle in zip(nodes, angles, strict=True)}
    own_terms = {entry.equation for entry in terms if entry.equation in entry.sources}

    def draw(figure: FigureBase) -> None:
        axes, is_crowded = figure.subplots(), len(nodes) > _FEW
        reach = 1.2 + 0.045 * max(len(label(name, 16)) for name in nodes)
        axes.set(xlim=(-reach, reach), ylim=(-reach, reach) if is_crowded else (-1.25, 1.25), aspect="equal")
        axes.set_axis_off()
        for (source, target), own in links.items():
            is_plain = len(own) == 1 and parse(own[0].term).tree.operation == "name"
            arrow = partial(
                FancyArrowPatch,
                places[source],
                places[target],
                connectionstyle=f"arc3,rad={_bend(places[source], places[target], is_crowded)}",
                color=(POSITIVE if own[0].estimate > 0 else NEGATIVE) if is_plain else "#555555",
                shrinkA=5,
            )
            # The head is drawn apart from the shaft, whose dots would fray it.
            dashes = "-" if any(entry.is_clear for entry in own) else ":"
            axes.add_artist(arrow(arrowstyle="-", linestyle=dashes, linewidth=1.4, shrinkB=9))
            axes.add_artist(arrow(arrowstyle="-|>", linewidth=0, mutation_scale=16, shrinkB=5))
        fills = ["#333333" if name in own_terms else "white" for name in nodes]
        edges = ["#333333" if name in linked | own_terms else MUTED for name in nodes]
        axes.scatter(np.cos(angles), np.sin(angles), 40 if is_crowded else 70, fills, edgecolors=edges, zorder=3)
        for name, (x, y) in places.items():
            axes.text(
                1.09 * x,
                1.09 * y if is_crowded else 1.13 * y,
                label(name, 16),
                color="#222222" if name in linked | own_terms else "#7a838d",
                ha="center" if abs(x) < 0.1 and not is_crowded else "left" if x >= 0 else "right",
                va="center",
                rotation=np.degrees(np.arctan2(y if x >= 0 else -y, abs(x))) if is_crowded else 0,
                rotation_mode="anchor",
            )

    caption = (
        "An arrow runs from a variable to each equation in which it appears: orange if it raises the other, blue if"
        " it lowers it, grey if the dependence is not linear, dotted if it is in doubt. A variable with a filled dot"
        " appears in its own equation."
    )
    caption += f" Not shown, for having no link: {counted(hidden, 'variable')}." if hidden else ""
    alt = f"Network with {counted(len(links), 'link')}: {listing([f'{a} to {b}' for a, b in links], _FEW)}."
    return Plot("Network", caption, alt, (WIDE, 5.4) if len(nodes) > _FEW else (HALF, 3.6), draw)


def heat_map(result: FitResult, terms: list[Entry]) -> Plot | None:
    """None where there is only one equation."""
    order = {name: place for place, name in enumerate(variables(result))}
    rows = sorted({entry.equation for entry in terms}, key=order.__getitem__)
    if len(rows) < 2:
        return None
    ranks = {e.term: (parse(e.term).tree.operation != "name", [order[name] for name in e.sources]) for e in terms}
    columns = sorted(ranks, key=ranks.__getitem__)
    row_of, column_of = ({name: place for place, name in enumerate(names)} for names in (rows, columns))
    y, x = [row_of[entry.equation] for entry in terms], [column_of[entry.term] for entry in terms]
    values, across = np.array([entry.estimate for entry in terms]), max(len(rows), len(columns))

    def draw(figure: FigureBase) -> None:
        axes, scale = figure.subplots(), signed_scale(values)
        if across > _MOST_CELLS_ACROSS and len(terms) < len(rows) * len(columns) / 20:
            # At its true size, a cell of a large sparse matrix would be too small to see.
            axes.scatter(x, y, 5, values, marker="s", cmap=SIGNED, norm=scale, linewidths=0, rasterized=True)
        else:
            cells = np.full((len(rows), len(columns)), np.nan)
            cells[y, x] = values
            axes.imshow(cells, SIGNED, scale, aspect="auto", interpolation="none")
        if across <= 7:
            for column, row, value in zip(x, y, values, strict=True):
                ink = "white" if abs(scale(value) - 0.5) > 0.25 else "black"
                axes.text(column, row, f"{value:.3g}", color=ink, ha="center", va="center", fontsize=8)
        axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5), xlabel="term", ylabel="equation of")
        axes.spines[:].set_visible(True)
        name_ticks(axes.yaxis, rows)
        name_ticks(axes.xaxis, columns, rotation=90 * (sum(map(len, columns)) > 24))
        figure.colorbar(ScalarMappable(scale, SIGNED), ax=axes, shrink=0.7, label="coefficient")

    caption = "Each coloured cell is a term, in its own units; white is absent. Empty rows and columns are left out."
    alt = f"Heat map of {counted(len(terms), 'coefficient')}, in {len(rows):,} equations and {len(columns):,} terms."
    size = (HALF, 3.6) if across <= _FEW else (WIDE, min(2.5 + 0.15 * len(rows), 7.5))
    return Plot("Heat map", caption, alt, size, draw)


def _hubs(links: list[tuple[str, str]]) -> Plot:
    sources, targets = (Counter(names).most_common(_FEW) for names in zip(*links, strict=True))

    def draw(figure: FigureBase) -> None:
        meanings = ("other equations in which it appears", "other variables in its equation")
        for axes, counts, meaning in zip(figure.subplots(1, 2), (sources, targets), meanings, strict=True):
            axes.barh(range(len(counts)), [count for _, count in counts], color=MUTED)
            name_ticks(axes.yaxis, [name for name, _ in counts])
            axes.locator_params("x", integer=True)
            axes.set(xlabel=meaning, ylim=(_FEW - 0.5, -0.5))

    caption = f"The network has {len(links):,} links, too many to draw. No variable has more than these."
    alt = f"Bar charts of links. Most lead from {sources[0][0]}, and most lead to {targets[0][0]}."
    return Plot("Hubs", caption, alt, (WIDE, 2.6), draw)


def variables(result: FitResult) -> list[str]:
    """The columns, or the types of event."""
    columns = [*result.data.columns, *result.data.inputs] if result.data else []
    return list(settings_of(result)["chosen"].get("types") or columns)


def _bend(start: tuple[float, float], end: tuple[float, float], is_crowded: bool) -> float:
    """Between close neighbours an arrow bows into the circle, to be seen. The two ways bend differently."""
    turn = start[0] * end[1] - start[1] * end[0]
    closeness = max(0.0, 1 - float(np.hypot(end[0] - start[0], end[1] - start[1])) / 1.2) if is_crowded else 0.0
    return 0.12 - float(np.sign(turn)) * (1.5 if turn > 0 else 2.0) * closeness**2
