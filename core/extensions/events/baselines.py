"""Tries baselines that follow a season, or drift over the record."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from driftfit.core.extensions import Trial
from driftfit.core.extensions.forms.season import lines
from driftfit.core.sampling.lag_one import clear_gain
from driftfit.core.sampling.residuals import ResidualSeries
from driftfit.core.sampling.scheme import Scheme

# Straight lines between so many knots miss a sine by 2% of its amplitude.
_KNOTS_A_CYCLE, _MOST_SEASON_KNOTS = 8, 64
_TREND_KNOTS = 2, 3, 5, 9, 17, 33
_EVENTS_A_KNOT = 10


class HasBaselines(Protocol):
    @property
    def scheme(self) -> Scheme: ...
    @property
    def counts(self) -> ResidualSeries:
        """Of the events in even bins of time."""

    def most_knots(self) -> int: ...
    def baseline_score(self, richer: Scheme) -> tuple[float, int]:
        """The score statistic for the richer baselines, and the number of weights that they add."""

    def longest_memory(self) -> float:
        """Of the clear excitations, as a share of the record. Zero without any."""


class SeasonalBaseline:
    def __init__(self, is_forced: bool) -> None:
        self._is_forced, self._tried = is_forced, set[int]()

    def __call__(self, pilot: HasBaselines) -> list[Trial]:
        scheme, period = pilot.scheme, pilot.scheme.period
        knots = 2 * scheme.season_knots if period else _KNOTS_A_CYCLE
        if knots in self._tried or knots > min(_MOST_SEASON_KNOTS, pilot.most_knots() / scheme.trend_knots):
            return []
        self._tried.add(knots)
        if not period and not (found := lines(pilot.counts, (), self._is_forced)):
            return []
        changes = {"period": period or 2 * np.pi / found[0].frequency, "season_knots": knots}
        score, added = pilot.baseline_score(replace(scheme, **changes))  # type: ignore[arg-type]
        if not period and self._is_forced:
            return [Trial(changes, -np.inf)]
        # A line has been tested already. That the fit must confirm, since excitation may have hidden it from the score.
        return [Trial(changes, clear_gain(added))] if not period or score > clear_gain(added) else []


class DriftingBaseline:
    def __init__(self, is_forced: bool) -> None:
        self._is_forced, self._tried = is_forced, set[tuple[int, int]]()

    def __call__(self, pilot: HasBaselines) -> list[Trial]:
        """A slow excitation follows a drift so well that it leaves no score, and must then be beaten in a fit."""
        scheme, trials = pilot.scheme, list[Trial]()
        if self._is_forced and scheme.trend_knots == 1:
            return [Trial({"trend_knots": _TREND_KNOTS[0]}, -np.inf)]
        most, memory = pilot.most_knots() / scheme.season_knots, pilot.longest_memory()
        is_slow = memory * _EVENTS_A_KNOT * _TREND_KNOTS[-1] > 1
        finer = [knots for knots in _TREND_KNOTS if scheme.trend_knots < knots <= most]
        for knots in (each for each in finer if (each, len(scheme.decays)) not in self._tried):
            # Three sizes are enough to show any of them.
            if is_slow or trials or knots in finer[::2]:
                score, added = pilot.baseline_score(replace(scheme, trend_knots=knots))
                if (is_slow and memory * _EVENTS_A_KNOT * knots**2 < _TREND_KNOTS[-1] ** 2) or score > clear_gain(
                    added
                ):
                    self._tried.add((knots, len(scheme.decays)))
                    trials.append(Trial({"trend_knots": knots}, clear_gain(added)))
        return trials
