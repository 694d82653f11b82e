"""Observations with the earlier rows of each column as more inputs."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from driftfit.core.result.data import DataSummary
from driftfit.core.tables.observations import Observations, Rows
from driftfit.core.tables.timeline import Timeline


@dataclass(frozen=True, kw_only=True)
class Lagged(Observations):
    """A row whose earlier rows are not all there starts no step."""

    plain: Observations
    delays: dict[str, tuple[str, int]]
    """By name: a column, and how many rows back."""

    @classmethod
    def of(cls, plain: Observations, delays: dict[str, tuple[str, int]]) -> "Lagged":
        own = {each.name: getattr(plain, each.name) for each in fields(Observations)}
        own["inputs"] = [*plain.inputs, *delays]
        return cls(**own, plain=plain, delays=delays)

    @cached_property
    def timeline(self) -> Timeline:
        return self.plain.timeline

    @cached_property
    def summary(self) -> DataSummary:
        return self.plain.summary

    def read(self, start: int, stop: int) -> Rows:
        start, stop, reach = max(start, 0), min(stop, self.rows), max(back for _, back in self.delays.values())
        if start >= stop:
            return replace(self.plain.read(0, 0), values=np.empty((len(self.names), 0)))
        first = max(start - reach, 0)
        rows, own = self.plain.read(first, stop), np.arange(start - first, stop - first)
        earliest, in_table = np.maximum(own - reach, 0), self.timeline.rows(first, stop)
        is_whole = (in_table[own] - in_table[earliest] == own - earliest) & (rows.track[own] == rows.track[earliest])
        places = {name: place for place, name in enumerate(self.plain.names)}
        earlier = [rows.values[places[column], np.maximum(own - back, 0)] for column, back in self.delays.values()]
        track = np.where(is_whole & (own >= reach), rows.track[own], -1 - first - own)
        return Rows(np.vstack([rows.values[:, own], *earlier]), rows.time[own], track, rows.source_row[own])
