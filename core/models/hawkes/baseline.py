"""Baselines that follow a season or a trend, as sums of hat functions of time.

Their weights are not negative, as the excitations are, so each type's problem stays convex.
"""

from dataclasses import dataclass

import numpy as np

from driftfit.core.arrays import Matrix, Vector


@dataclass(frozen=True)
class Baseline:
    """Each term is a hat of the season times one of the trend. They add up to one."""

    period: float | None = None
    season_knots: int = 1
    span: tuple[float, float] = (0.0, 1.0)
    trend_knots: int = 1

    def __len__(self) -> int:
        return self.season_knots * self.trend_knots

    def at(self, time: Vector) -> Matrix:
        season, trend = (_hat(each).sum(axis=0) for each in self._offsets(time))
        return _products(*(each if each.shape[1] > 1 else np.ones(each.shape) for each in (season, trend)))

    def means_before(self, time: Vector) -> Matrix:
        """Each term's mean from the time before. The trend hardly changes within a gap, so its mean is a factor."""
        gaps, means = np.diff(time, prepend=time[0])[:, None], []
        widths = (self.period or 1) / self.season_knots, np.ptp(self.span) / max(self.trend_knots - 1, 1)
        cycles = np.floor(time / self.period)[:, None] if self.period else 0
        for offsets, width, whole in zip(self._offsets(time), widths, (cycles, 0), strict=True):
            areas = _area(offsets).sum(axis=0) + whole
            shares = np.diff(areas, axis=0, prepend=areas[:1]) * width / np.where(gaps > 0, gaps, np.inf)
            means.append(shares if shares.shape[1] > 1 else np.ones(shares.shape))
        return _products(*means)

    def _offsets(self, time: Vector) -> tuple[Matrix, Matrix]:
        """From each knot, in their spacing: turns × times × knots. The first of the season is met again at its end."""
        phase = time / self.period % 1 * self.season_knots if self.period else np.zeros(len(time))
        position = (time - self.span[0]) / np.ptp(self.span) * (self.trend_knots - 1)
        season = phase[:, None] - np.arange(self.season_knots)
        return np.stack([season, season - self.season_knots]), (position[:, None] - np.arange(self.trend_knots))[None]


def _hat(offsets: Matrix) -> Matrix:
    return np.asarray(np.maximum(1 - np.abs(offsets), 0))


def _area(offsets: Matrix) -> Matrix:
    """Under a hat, up to these offsets."""
    within = np.clip(offsets, -1, 1)
    return np.asarray(0.5 + within - within * np.abs(within) / 2)


def _products(season: Matrix, trend: Matrix) -> Matrix:
    return (season[:, :, None] * trend[:, None, :]).reshape(len(season), -1)
