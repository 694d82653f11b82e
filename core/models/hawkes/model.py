"""A Hawkes process as a model: a block of the loss for each receiving type."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from driftfit.core.arrays import Indices, Mask, Matrix, Vector, mask_of
from driftfit.core.errors import InputError, LimitError
from driftfit.core.extensions import Extension
from driftfit.core.extensions.rounded_times import rounded_times
from driftfit.core.loss import Block, Loss, Shortlist
from driftfit.core.models.contract import FOLDS, FitDescription, Model, Pilot, Refit, Task
from driftfit.core.models.hawkes.description import HawkesFit, describe_hawkes
from driftfit.core.models.hawkes.excitation import Excitations, at_decay, decay_range, over_decays
from driftfit.core.models.hawkes.information import (
    Batches,
    Uncertainty,
    curvature,
    relative_regressors,
    uncertainty,
    without_bounds,
)
from driftfit.core.models.hawkes.kernel import EventHistory, Kernel
from driftfit.core.models.hawkes.writing import write
from driftfit.core.process.parameters import Parameters
from driftfit.core.runtime import Progress
from driftfit.core.spec.point_process import HawkesModel
from driftfit.core.tables import EventTimes, event_times

MOST_TYPES = 200
MOST_CELLS = 5 * 10**7
"""The events of the commonest type, times the number of types."""
_FEWEST_EVENTS = 3
_TOO_FEW = "Too few events bear on this coefficient alone. Record for longer, or merge types."


def read(task: Task) -> "HawkesIntensity":
    spec = task.spec
    assert isinstance(spec, HawkesModel) and task.table is not None
    events = event_times(task.table, task.selection, spec.mark)
    types = len(events.kinds)
    if types > MOST_TYPES:
        raise LimitError(
            f"Column {spec.mark!r} holds {types:,} types of event, and the limit is {MOST_TYPES}. "
            "Merge rare types, or name another column in `mark`."
        )
    if (commonest := int(np.bincount(events.kind).max())) * types > MOST_CELLS:
        raise LimitError(
            f"The commonest type has {commonest:,} events, and with {types} types the limit is "
            f"{MOST_CELLS // types:,}. Fit a part of the record with `start` and `end`, or merge types."
        )
    record = EventHistory(events.time, events.track, events.kind, types)
    if (inside := sum(map(len, record.explained))) < _FEWEST_EVENTS:
        raise InputError(
            f"Only {inside} events lie between the first and the last time of their trajectory, and a fit needs "
            f"{_FEWEST_EVENTS}. Send a longer record, or check `time` and `group`."
        )
    if not (1e-50 < record.clock[-1] < 1e50 and 1e-50 < (spec.decay or 1) < 1e50):
        raise InputError("The record's length and `decay` must be between 1e-50 and 1e50. Use another unit of time.")
    process = write(events.kinds, spec.decay)
    size = len(process.names)
    parameters = replace(Parameters.of(process), constant=np.arange(size) % (types + 1) == 0, lower=np.zeros(size))
    return HawkesIntensity(
        task=task, process=process, parameters=parameters, decay=spec.decay, events=events, record=record
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class HawkesIntensity(Model["HawkesPilot"]):
    """The parameters are the rows of `Excitations.theta`, end to end."""

    decay: float | None
    events: EventTimes
    record: EventHistory

    def extensions(self) -> Sequence[Extension["HawkesPilot"]]:
        return (rounded_times,)

    def pilot(self, shortlists: Sequence[Shortlist], earlier: "HawkesPilot | None") -> "HawkesPilot":
        names = self.parameters.names
        for index in np.flatnonzero(self.parameters.constant & ~self.parameters.allowed).tolist():
            raise InputError(f"`exclude` names {names[index]!r}, but every type needs its baseline. Remove it.")
        if earlier is None:
            progress = self.task.runtime.stage(0.1, 0.8).progress
            return HawkesPilot(self, self.record, self.optimum(self.record, self.allowed, None, progress))
        record = replace(self.record, expected=earlier.full.theta) if self.scheme.rounded_times else self.record
        return HawkesPilot(self, record, self.optimum(record, self.allowed, earlier.full))

    @property
    def width(self) -> int:
        return self.record.types + 1

    @property
    def allowed(self) -> Mask:
        return self.parameters.allowed.reshape(-1, self.width)

    @cached_property
    def decays(self) -> tuple[float, float]:
        return decay_range(self.record)

    def optimum(
        self, record: EventHistory, allowed: Mask, near: Excitations | None, progress: Progress | None = None
    ) -> Excitations:
        if self.decay or not allowed[:, 1:].any():
            return at_decay(record, allowed, self.decay or self.decays[0], near)
        return over_decays(record, allowed, near, progress)


@dataclass(frozen=True, eq=False)
class HawkesPilot(Pilot):
    """The losses hold only the excitations that are positive at the `full` optimum.

    The others would rather be negative, which a quadratic could not forbid.
    """

    model: HawkesIntensity
    record: EventHistory
    full: Excitations
    _fits: dict[bytes, HawkesFit] = field(default_factory=dict, init=False)

    def decay_per_tick(self) -> float:
        return self.full.decay * self.record.tick

    @property
    def loss(self) -> Loss:
        return self._losses[0]

    @property
    def calibrated_loss(self) -> Loss:
        return self._losses[1]

    @property
    def upcrossings(self) -> float:
        """As a function of log β, a false term's z has correlation sech(u/2) at distance u. This is Rice's formula."""
        return 0.0 if self.model.decay else float(np.log(self.model.decays[1] / self.model.decays[0]) / (4 * np.pi))

    def derived(self, values: Matrix) -> dict[str, Vector]:
        branchings = np.maximum(values.reshape(len(values), -1, self.model.width)[:, :, 1:], 0)
        return {"branching_ratio": np.abs(np.linalg.eigvals(branchings)).max(axis=1)}

    def sample_sizes(self) -> tuple[Vector, float]:
        counts = np.array([max(len(own), 1) for own in self.record.explained], float)
        return np.repeat(counts, self.model.width), float(counts.sum())

    def folds(self) -> Sequence[Loss]:
        batches = Batches.of(Kernel(self.record, self.full.decay), FOLDS)
        folds: list[list[Block]] = [[] for _ in range(FOLDS)]
        for whole, (kind, columns) in zip(self.loss, self._columns.items(), strict=True):
            theta, edges = self.full.theta[kind], batches.edges(kind)
            relative = relative_regressors(batches.kernel, kind, theta, columns)
            scores = batches.sums(kind, relative) - batches.exposure[:, columns]
            for fold, score, part in zip(folds, scores - scores.mean(0), np.split(relative, edges[1:-1]), strict=True):
                fold.append(Block(whole.indices, part.T @ part, part.T @ (part @ theta[columns]) + score))
        return folds

    def refit(self, support: Indices) -> Refit:
        """Baselines are always fitted: without one, some event would be impossible."""
        # A kept excitation that is zero at the full optimum is in no loss, but need not be zero on this support.
        fit = self._fit(np.append(support, np.flatnonzero(self.parameters.kept)))
        indices = np.flatnonzero(fit.optimum.theta)
        self._fits[self._with_baselines(indices).tobytes()] = fit
        return self._refit(fit, fit.optimum.theta, fit.uncertainty, indices, {})

    def refit_all(self) -> Refit:
        """Every candidate, without the bound at zero: only so is the estimate of an absent excitation normal."""
        indices = np.flatnonzero(self.model.allowed)
        fit = self._fit(indices)
        theta, blocks, informed = without_bounds(self.record, fit.optimum, self.model.allowed)
        spread = replace(fit.uncertainty, blocks=blocks)
        doubts = dict.fromkeys(np.flatnonzero(~informed).tolist(), _TOO_FEW)
        return replace(self._refit(fit, theta, spread, indices, doubts), is_bounded=False)

    def describe(self, refit: Refit, reported: Vector, level: float) -> FitDescription:
        model, theta = self.model, np.zeros(self.full.theta.shape)
        theta.flat[refit.indices] = reported
        return describe_hawkes(self._fit(refit.indices), theta, model.process, model.events, model.parameters, level)

    @cached_property
    def _columns(self) -> dict[int, Indices]:
        thetas = enumerate(self.full.theta)
        return {kind: np.union1d([0], np.flatnonzero(theta)) for kind, theta in thetas if theta.any()}

    @cached_property
    def _losses(self) -> tuple[Loss, Loss]:
        batches, plain, calibrated = Batches.of(Kernel(self.record, self.full.decay)), [], []
        for kind, columns in self._columns.items():
            own, theta = curvature(batches, kind, self.full.theta[kind], columns), self.full.theta[kind, columns]
            indices, root = kind * self.model.width + columns, own.variance.inverse_root @ own.hessian
            plain.append(Block(indices, own.hessian, own.hessian @ theta))
            calibrated.append(Block(indices, root.T @ root, root.T @ root @ theta, 1, own.variance.dof))
        return plain, calibrated

    def _refit(
        self, fit: HawkesFit, theta: Matrix, spread: Uncertainty, indices: Indices, doubts: dict[int, str]
    ) -> Refit:
        own = {index: doubt for index in indices.tolist() if (doubt := fit.doubt(*divmod(index, self.model.width)))}
        return Refit(
            indices,
            theta.ravel()[indices],
            spread.std_errors[indices],
            lambda at: spread.covariance(indices[at]),
            spread.dof[indices // self.model.width],
            doubts | own,
        )

    def _with_baselines(self, support: Indices) -> Mask:
        allowed = self.parameters.constant | mask_of(len(self.parameters), support)
        return allowed.reshape(-1, self.model.width)

    def _fit(self, support: Indices) -> HawkesFit:
        allowed, is_estimated = self._with_baselines(support), self.model.decay is None
        if allowed.tobytes() not in self._fits:
            optimum = self.model.optimum(self.record, allowed, self.full)
            spread = uncertainty(self.record, optimum, is_estimated and optimum.decay not in self.model.decays)
            self._fits[allowed.tobytes()] = HawkesFit(self.record, optimum, spread, is_estimated)
        return self._fits[allowed.tobytes()]
