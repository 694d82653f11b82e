"""A Hawkes process as a model: a block of the loss for each receiving type."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.errors import InputError, LimitError
from driftfit.core.loss import Block, Loss, Parameters
from driftfit.core.models.contract import FOLDS, FitDescription, Model, Refit, Task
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
from driftfit.core.runtime import Progress
from driftfit.core.spec.point_process import HawkesModel
from driftfit.core.tables import EventTimes, event_times

MOST_TYPES = 200
MOST_CELLS = 5 * 10**7
"""The events of the commonest type, times the number of types."""
_FEWEST_EVENTS = 3
# Decay times tick. Below this, under a thousandth of an event's offspring share its time.
_FINE = 0.002
_TOO_FEW = "Too few events bear on this coefficient alone. Record for longer, or merge types."


def prepare_hawkes(task: Task) -> Model:
    spec = task.request.model
    assert isinstance(spec, HawkesModel) and task.table is not None
    events = event_times(task.table, task.request.data, spec.mark)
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
    return _Hawkes(task, spec, events, record)


class _Hawkes(Model):
    """The parameters are the rows of `Excitations.theta`, end to end.

    The losses hold only the excitations that are positive at the full optimum. The others would rather be negative,
    which a quadratic could not forbid.
    """

    def __init__(self, task: Task, spec: HawkesModel, events: EventTimes, record: EventHistory) -> None:
        self._request, self._spec, self._events, self._record = task.request, spec, events, record
        self.process = write(events.kinds, spec.decay)
        names, self._width = self.process.names, len(events.kinds) + 1
        baseline, none = np.arange(len(names)) % self._width == 0, np.zeros(len(names), bool)
        counts = np.array([max(len(own), 1) for own in record.explained], float)
        self.parameters = Parameters(names, baseline, none, none, np.repeat(counts, self._width), float(counts.sum()))

        excluded = [self.parameters.index_of(name, "exclude") for name in task.request.estimator.exclude]
        for index in np.extract(baseline[excluded], excluded).tolist():
            raise InputError(f"`exclude` names {names[index]!r}, but every type needs its baseline. Remove it.")
        self._allowed = ~self._mask(np.array(excluded, np.int64))
        self._full = self._optimum(self._allowed, None, task.runtime.stage(0.1, 0.8).progress)
        if task.request.estimator.scheme == "auto" and self._full.decay * record.tick > _FINE:
            self._record = record = replace(record, expected=self._full.theta)
            self._full = self._optimum(self._allowed, self._full)
        self._columns = {
            kind: np.union1d([0], np.flatnonzero(theta)) for kind, theta in enumerate(self._full.theta) if theta.any()
        }
        self._fits: dict[bytes, HawkesFit] = {}

        batches = Batches.of(Kernel(record, self._full.decay))
        self.loss, calibrated = [], []
        for kind, columns in self._columns.items():
            own, theta = curvature(batches, kind, self._full.theta[kind], columns), self._full.theta[kind, columns]
            self.loss.append(Block(kind * self._width + columns, own.hessian, own.hessian @ theta))
            variance = own.variance
            root = variance.inverse_root @ own.hessian
            calibrated.append(
                Block(kind * self._width + columns, root.T @ root, root.T @ root @ theta, 1, variance.dof)
            )
        self.calibrated_loss = calibrated if spec.decay else self._allowing_for_search(calibrated)

    def folds(self) -> Sequence[Loss]:
        batches = Batches.of(Kernel(self._record, self._full.decay), FOLDS)
        folds: list[list[Block]] = [[] for _ in range(FOLDS)]
        for whole, (kind, columns) in zip(self.loss, self._columns.items(), strict=True):
            theta, edges = self._full.theta[kind], batches.edges(kind)
            relative = relative_regressors(batches.kernel, kind, theta, columns)
            scores = batches.sums(kind, relative) - batches.exposure[:, columns]
            for fold, score, part in zip(folds, scores - scores.mean(0), np.split(relative, edges[1:-1]), strict=True):
                fold.append(Block(whole.indices, part.T @ part, part.T @ (part @ theta[columns]) + score))
        return folds

    def refit(self, support: Indices) -> Refit:
        """Baselines are always fitted: without one, some event would be impossible."""
        # A kept excitation that is zero at the full optimum is in no loss, but need not be zero on this support.
        kept = [self.parameters.index_of(name, "keep") for name in self._request.estimator.keep]
        fit = self._fit(np.append(support, np.array(kept, np.int64)))
        indices = np.flatnonzero(fit.optimum.theta)
        self._fits[self._with_baselines(indices).tobytes()] = fit
        return self._refit(fit, fit.optimum.theta, fit.uncertainty, indices, {})

    def refit_all(self) -> Refit:
        """Every candidate, without the bound at zero: only so is the estimate of an absent excitation normal."""
        indices = np.flatnonzero(self._allowed)
        fit = self._fit(indices)
        theta, blocks, informed = without_bounds(self._record, fit.optimum, self._allowed)
        spread = replace(fit.uncertainty, blocks=blocks)
        return self._refit(fit, theta, spread, indices, dict.fromkeys(np.flatnonzero(~informed).tolist(), _TOO_FEW))

    def describe(self, refit: Refit, reported: Vector) -> FitDescription:
        theta = np.zeros(self._allowed.shape)
        theta.flat[refit.indices] = reported
        return describe_hawkes(self._fit(refit.indices), theta, self.process, self._events, self._request)

    def in_user_units(self, theta: Vector) -> Vector:
        """A penalty can push the quadratic's minimum past the bound at zero."""
        return np.maximum(theta, 0)

    def _refit(
        self, fit: HawkesFit, theta: Matrix, spread: Uncertainty, indices: Indices, doubts: dict[int, str]
    ) -> Refit:
        own = {index: doubt for index in indices.tolist() if (doubt := fit.doubt(*divmod(index, self._width)))}
        return Refit(
            indices,
            theta.ravel()[indices],
            spread.std_errors[indices],
            lambda at: spread.covariance(indices[at]),
            spread.dof[indices // self._width],
            doubts | own,
        )

    def _mask(self, indices: Indices) -> Mask:
        return np.isin(np.arange(len(self.parameters.names)), indices).reshape(-1, self._width)

    def _with_baselines(self, support: Indices) -> Mask:
        return self._mask(support) | self.parameters.constant.reshape(-1, self._width)

    def _optimum(self, allowed: Mask, near: Excitations | None, progress: Progress | None = None) -> Excitations:
        if self._spec.decay or not allowed[:, 1:].any():
            return at_decay(self._record, allowed, self._spec.decay or self._decays[0], near)
        return over_decays(self._record, allowed, near, progress)

    def _fit(self, support: Indices) -> HawkesFit:
        allowed = self._with_baselines(support)
        if allowed.tobytes() not in self._fits:
            optimum = self._optimum(allowed, self._full)
            at_limit = self._spec.decay is None and optimum.decay in self._decays
            spread = uncertainty(self._record, optimum, self._spec.decay is None and not at_limit)
            self._fits[allowed.tobytes()] = HawkesFit(self._record, optimum, spread, self._spec.decay is None)
        return self._fits[allowed.tobytes()]

    @cached_property
    def _decays(self) -> tuple[float, float]:
        return decay_range(self._record)

    def _allowing_for_search(self, loss: Loss) -> Loss:
        """Raises the threshold until one excitation is clear at whatever decay.

        Where nothing excites, the decay has no true value, and its estimate is the one that flatters the noise most.
        As a function of log β a false term's z has correlation sech(u/2) at distance u, so Rice's formula bounds the
        chance that it passes a level anywhere in the range.
        """
        chance = self._request.estimator.alpha / max(int(self._allowed[:, 1:].sum()), 1)
        crossings = np.log(self._decays[1] / self._decays[0]) / (4 * np.pi)
        plain = -ndtri(chance / 2)
        raised = max(brentq(lambda z: ndtr(-z) + crossings * np.exp(-z * z / 2) - chance, -10, 20), plain)
        if any(_clearest(block) > raised for block in loss):
            return loss
        return [replace(block, scale=(plain / raised) ** 2) for block in loss]


def _clearest(block: Block) -> float:
    """The largest z of one excitation beside the baseline."""
    hessian, target = block.hessian, block.target
    loading = hessian[0, 1:] / hessian[0, 0]
    curvatures = np.maximum(np.diag(hessian)[1:] - loading * hessian[0, 1:], 1e-9 * np.diag(hessian)[1:])
    return float(((target[1:] - loading * target[0]) / np.sqrt(curvatures)).max(initial=0))
