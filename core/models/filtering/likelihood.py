"""The likelihood of the cells that were seen, by a continuous-discrete Gaussian filter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.models.filtering.cells import Cells
from driftfit.core.models.filtering.cost import recording_work, sweep_work
from driftfit.core.models.filtering.lanes import WIDTH, aligned_zeros
from driftfit.core.models.filtering.moments import recorded
from driftfit.core.models.filtering.replicas import PIECES, draw_cells
from driftfit.core.models.filtering.state_space import StateSpace
from driftfit.core.models.filtering.sweep import Settings, Sums, set_up, sweep
from driftfit.core.models.filtering.transitions import transitions
from driftfit.core.models.likelihood import Expansion, Likelihood
from driftfit.core.models.score_variance import batch_count
from driftfit.core.sampling.scheme import Scheme

# In a typical step, at the first fineness. No record could reveal a faster term, but a user may write one.
MOST_SUBSTEPS, MOST_WRITTEN_SUBSTEPS = 16, 256
# In standard deviations of the record. A drawn one that goes further has run away, though it has stayed finite.
_FAR_OUT = 100


@dataclass(frozen=True)
class Pass:
    """What one sweep gives. Derivatives are by the likelihood's `lanes`."""

    value: float
    scores: Matrix
    information: Matrix
    innovations: Matrix
    """Rows × columns: each cell less its prediction, in standard deviations. NaN where there is none."""
    spreads: Matrix
    """Those standard deviations."""
    last: Matrix
    """The mean of the last state, then its derivatives: (1 + lanes) × states."""
    last_covariance: Matrix


class FilterLikelihood(Likelihood):
    """With the parameters that are not `active` at zero.

    The `vanishing` ones are zero too, but have scores and information. So has each input in `moving_tested`, after all
    the parameters: for a share of its change that is added within the step.
    """

    def __init__(
        self,
        system: StateSpace,
        cells: Cells,
        scheme: Scheme,
        active: Mask,
        vanishing: Mask | None = None,
        moving_tested: Sequence[str] = (),
    ) -> None:
        self.system, self.cells, self.scheme = system, cells, scheme
        vanishing = np.zeros(len(active), bool) if vanishing is None else vanishing
        self.lanes = np.flatnonzero(active | vanishing)
        self._recording = recorded(system, self.lanes, vanishing, moving_tested)
        self._operations = [self._recording.code.operations(each) for each in (False, True)]
        cells.budget.spend(recording_work(self._operations[True].sum()))
        self.is_linear, self.is_normal = self._recording.linear is not None, self._recording.is_normal
        rows, self._lengths = cells.rows(
            system.process.states, system.process.inputs, scheme.held, self.is_linear, system.restarts
        )
        self._batches = batch_count(len(cells), len(self.lanes))
        self._rows = rows._replace(batches=np.arange(len(cells)) * self._batches // len(cells))
        self.is_exact = bool(((rows.kinds >= 0) | (rows.steps == 0)).all())
        self._latest: tuple[bytes, Pass] | None = None

    def value(self, theta: Vector) -> float:
        return self._less_bias(self.run(theta, False), theta).value

    def expand(self, theta: Vector, exact: bool = False) -> Expansion:
        found, size = self.at(theta), len(self.lanes)
        gradient, information = np.zeros(len(theta)), np.zeros((len(theta), len(theta)))
        gradient[self.lanes] = found.scores[:, :size].sum(axis=0)
        information[self.lanes[:, None], self.lanes] = found.information[:size, :size]
        return Expansion(found.value, gradient, information)

    def scores(self, theta: Vector) -> Matrix:
        scores = np.zeros((self._batches, len(theta)))
        scores[:, self.lanes] = self.at(theta).scores[:, : len(self.lanes)]
        return scores

    def at(self, theta: Vector) -> Pass:
        if self._latest is None or self._latest[0] != theta.tobytes():
            self._latest = theta.tobytes(), self._less_bias(self.run(theta, True), theta)
        return self._latest[1]

    def drawn_score(self, theta: Vector, rng: np.random.Generator) -> Vector | None:
        """On a record drawn from the model itself. None if that runs away."""
        recording, cells, memory = self._recording, self._rows.cells.copy(), self._memory(theta)
        set_up(recording.code, memory, memory[:0])
        limits = self.scheme.fineness, self._most_substeps, self.cells.step / PIECES
        root = np.zeros((recording.places.states,) * 2)
        if not draw_cells(recording.code, memory, recording.places, self._rows, *limits, rng, root, cells):
            return None
        real = self._rows.cells
        if np.nanmax(np.abs(cells - np.nanmean(real, axis=0)) / np.nanstd(real, axis=0)) > _FAR_OUT:
            return None
        found, score = self.run(theta, True, cells=cells), np.zeros(len(theta))
        score[self.lanes] = found.scores.sum(axis=0)
        return score if np.isfinite(found.value + score.sum()) else None

    @np.errstate(all="ignore")
    def run(self, theta: Vector, with_slopes: bool, gate: float = np.inf, cells: Matrix | None = None) -> Pass:
        """A lone cell that is further than `gate` from its prediction is passed over. That is only without slopes."""
        recording, rows = self._recording, self._rows if cells is None else self._rows._replace(cells=cells)
        memory, places = self._memory(theta), recording.places
        lanes = len(recording.parameters) * with_slopes
        blocks, each = -(-lanes // WIDTH), np.arange(lanes)
        slopes = aligned_zeros(blocks * len(memory) * WIDTH)
        by_address = slopes.reshape(blocks, len(memory), WIDTH)
        by_address[each // WIDTH, recording.parameters[:lanes], each % WIDTH] = 1

        def with_derivatives(addresses: Indices) -> Matrix:
            return np.concatenate([memory[addresses][None], by_address[each // WIDTH, :, each % WIDTH][:, addresses]])

        set_up(recording.code, memory, slopes)
        table = np.zeros((len(self._lengths), 1 + blocks * WIDTH, places.states * (3 * places.states + 3) // 2))
        if recording.linear is not None and len(self._lengths):
            table[:, : 1 + lanes] = transitions(with_derivatives(recording.linear), self._lengths)
        settings = Settings(
            np.ascontiguousarray(table[:, 0]),
            table[:, 1:].reshape(len(table), blocks, WIDTH, table.shape[2]).mT.ravel(),
            self.scheme.fineness,
            self._most_substeps,
            gate,
            lanes,
        )
        width = blocks * WIDTH
        sums = Sums(
            np.full(rows.cells.shape, np.nan),
            np.full(rows.cells.shape, np.nan),
            aligned_zeros(self._batches * width),
            aligned_zeros(lanes * width),
            aligned_zeros(max(2 * width, rows.cells.shape[1])),
            np.zeros(len(recording.code.programs)),
        )
        if gate < np.inf:
            rows = rows._replace(repeats=np.zeros(len(self.cells), bool))
        value = sweep(recording.code, memory, slopes, places, rows, settings, sums)
        operations = float(sums.runs @ self._operations[with_slopes])
        self.cells.budget.spend(sweep_work(operations, self.cells.count, lanes, len(table), places.states))

        upper = np.triu(sums.information.reshape(lanes, width)[:, :lanes])
        covariance = np.zeros((places.states, places.states))
        covariance[self._triangle] = covariance.T[self._triangle] = memory[
            places.moments + places.states : places.spare
        ]
        return Pass(
            value,
            sums.scores.reshape(self._batches, width)[:, :lanes],
            upper + np.triu(upper, 1).T,
            sums.innovations,
            sums.spreads,
            with_derivatives(places.moments + np.arange(places.states)),
            covariance,
        )

    def _memory(self, theta: Vector) -> Vector:
        memory = self._recording.memory.copy()
        memory[self._recording.parameters[: len(self.lanes)]] = theta[self.lanes]
        return memory

    def _less_bias(self, found: Pass, theta: Vector) -> Pass:
        if self.scheme.correction is None:
            return found
        bias = self.scheme.correction.score
        shares = bias[self.lanes][: found.scores.shape[1]] / self._batches
        return replace(found, value=found.value - float(bias @ theta), scores=found.scores - shares)

    @cached_property
    def _triangle(self) -> tuple[Indices, ...]:
        return np.tril_indices(self._recording.places.states)

    @cached_property
    def _most_substeps(self) -> int:
        integrated = self._rows.steps[self._rows.kinds < 0]
        typical_steps = np.maximum(integrated / self.cells.step, 1).sum()
        most = MOST_SUBSTEPS if self.system.terms else MOST_WRITTEN_SUBSTEPS
        return int(typical_steps * most * Scheme.fineness / self.scheme.fineness)
