"""A filter's innovations, as the checks and the tests for structures read them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from driftfit.core.arrays import Mask, Matrix
from driftfit.core.models.filtering.cells import Cells
from driftfit.core.models.filtering.likelihood import Pass
from driftfit.core.models.filtering.state_space import Motion
from driftfit.core.sampling.residuals import ResidualSeries, Sample


def predicted_cells(cells: Cells) -> Mask:
    """All that were measured, but for each column's first in a trajectory."""
    seen = ~np.isnan(cells.values)
    for own in seen.T:
        rows = np.flatnonzero(own)
        own[rows[np.diff(cells.tracks[rows], prepend=-1) > 0]] = False
    return seen


def in_sequence(cells: Cells, innovations: Matrix) -> Matrix:
    """Columns × each column's own innovations, one after another, with NaN between trajectories."""
    seen, marked = ~np.isnan(cells.values), np.where(predicted_cells(cells), innovations, np.nan)
    sequences = np.full((len(cells.columns), seen.sum(axis=0).max()), np.nan)
    for sequence, column, own in zip(sequences, marked.T, seen.T, strict=True):
        sequence[: own.sum()] = column[own]
    return sequences


def innovation_series(cells: Cells, found: Pass, motions: Mapping[str, Motion]) -> ResidualSeries:
    """Each innovation goes with the step that leads to it. A velocity is the change of its column's predictions."""
    predicted = replace(cells, values=cells.values - found.innovations * found.spreads, whole=cells)
    moving = [each.column for each in motions.values() if each.scale is not None]
    levels = [cells.filled(name, is_held=True) for name in (*cells.columns, *cells.inputs)]
    changes = [np.diff(predicted.filled(name, is_held=True), prepend=0) for name in moving]
    # A trajectory's first prediction knows nothing of it.
    is_known = (cells.steps > 0) & (np.roll(cells.steps, 1) > 0)
    states = np.array(levels + [each * is_known for each in changes])
    innovations = np.where(predicted_cells(cells), found.innovations, np.nan)
    parts = (
        innovations[1:].T,
        found.spreads[1:].T,
        states[:, :-1],
        cells.time[:-1],
        cells.tracks[1:],
        cells.source_row[1:],
    )
    whole = Sample(*map(np.ascontiguousarray, parts))
    return ResidualSeries.of(cells.columns, cells.summary, lambda *span: whole.at(slice(*span)))
