"""Gives a process the structures that a simulation asks for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from driftfit.core.errors import InputError
from driftfit.core.formulas.tree import number
from driftfit.core.process import Cascade, Jump, Process
from driftfit.core.process.hidden import added_states, driven_state, with_coloured_noise
from driftfit.core.process.structures import (
    structure_states,
    time_terms,
    weighted,
    with_added,
    with_driver,
    with_offsets,
    with_volatility,
)
from driftfit.core.simulation.events import as_hawkes
from driftfit.core.spec.simulation import SimulationSpec

_SEASON_KNOTS, _SIZE_CLASSES = 64, 256


def with_structures(process: Process, spec: SimulationSpec) -> Process:
    if process.is_cascade:
        return replace(process, cascade=_cascade(process, spec))
    asked, states, columns = spec.structure, written_states(process), process.measured
    for driver in asked.hidden_drivers:
        loadings = by_column(driver.loading, "loading", states, states)
        process = with_driver(process, number(1 / driver.time), {name: number(each) for name, each in loadings.items()})
    process = _coloured(process, spec)
    if clusters := asked.clustered_volatility:
        for name, spread in by_column(clusters.spread, "spread", states, states).items():
            process = with_volatility(process, name, clusters.time, spread)
    if jumps := asked.jumps:
        rates = by_column(jumps.rate, "rate", states, states).items()
        process = replace(process, jumps=tuple(Jump(name, rate, jumps.mean, jumps.spread) for name, rate in rates))
    if season := asked.season:
        sine, sizes = (
            time_terms([2 * np.pi / season.period], None)[:1],
            by_column(season.amplitude, "amplitude", columns, columns),
        )
        process = with_added(process, {name: weighted([size], sine) for name, size in sizes.items()})
    slopes, line = by_column(asked.trend, "trend", columns, columns), time_terms([], spec.start_time)
    process = with_added(process, {name: weighted([slope], line) for name, slope in slopes.items()})
    spreads = by_column(asked.group_means, "group_means", columns, columns)
    return with_offsets(process, {name: {name: number(spread)} for name, spread in spreads.items()})


def written_states(process: Process) -> list[str]:
    """Those that a number or a list in the spec stands for."""
    added = {*added_states(process), *structure_states(process)}
    return [name for name in process.modelled if name not in added]


def by_column(
    given: float | list[float] | dict[str, float] | None, field: str, states: Sequence[str], columns: Sequence[str]
) -> dict[str, float]:
    """A number is for each column of the state, and a list is in the state's order."""
    if isinstance(given, dict):
        if unknown := [name for name in given if name not in columns]:
            raise InputError(f"`{field}` names {unknown[0]!r}, but can only name {list(columns[:12])}.")
        return given
    names = states or columns
    if isinstance(given, list):
        if len(given) != len(names):
            raise InputError(f"`{field}` has {len(given)} values, but needs one for each of {list(names[:12])}.")
        return dict(zip(names, given, strict=True))
    return {} if given is None else dict.fromkeys(names, given)


def _coloured(process: Process, spec: SimulationSpec) -> Process:
    given = by_column(spec.coloured_noise, "coloured_noise", written_states(process), process.modelled)
    times = {driven_state(process, name): number(time) for name, time in given.items()}
    noisy = {state for state, row in zip(process.states, process.noise, strict=True) if row}
    return with_coloured_noise(process, {state: time for state, time in times.items() if state in noisy})


def _cascade(process: Process, spec: SimulationSpec) -> Cascade:
    asked, kinds, decay = spec.structure, process.event_types, as_hawkes(process).decay
    shares = [each.share for each in asked.time_scales]
    if sum(shares) >= 1:
        raise InputError("The shares of `time_scales` must add up to less than 1. The rest has the model's `decay`.")
    found = Cascade((1.0, *(each.decay / decay for each in asked.time_scales)), (1 - sum(shares), *shares))

    def profiles(given: float | dict[str, float], field: str, shape: Sequence[float]) -> tuple[tuple[float, ...], ...]:
        sizes = by_column(given, field, kinds, kinds)
        factors = 1 + np.outer([sizes.get(kind, 0.0) for kind in kinds], shape)
        if factors.min() < 0:
            raise InputError(f"`{field}` would make a baseline negative. For `hawkes` it is a share of the baseline.")
        return tuple(map(tuple, factors.tolist()))

    if season := asked.season:
        wave = np.sin(2 * np.pi * np.arange(_SEASON_KNOTS) / _SEASON_KNOTS).tolist()
        found = found._replace(period=season.period, season=profiles(season.amplitude, "amplitude", wave))
    if asked.trend is not None:
        span, half = (spec.start_time, spec.start_time + spec.duration), spec.duration / 2
        found = found._replace(span=span, trend=profiles(asked.trend, "trend", [-half, half]))
    if asked.sizes is not None:
        sizes = -np.log((np.arange(_SIZE_CLASSES) + 0.5) / _SIZE_CLASSES)
        factors = np.exp(asked.sizes * sizes)
        found = found._replace(sizes=tuple(zip(sizes.tolist(), (factors / factors.mean()).tolist(), strict=True)))
    return found
