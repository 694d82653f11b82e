"""Fits, looks at the residuals, revises the scheme and the noise level, and fits again until they settle."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from driftfit.core.arrays import Indices, Mask, Vector
from driftfit.core.errors import InputError
from driftfit.core.factorisation import generalized_inverse
from driftfit.core.loss import Loss
from driftfit.core.models.dictionary.chunks import Regression
from driftfit.core.models.dictionary.dynamics import mean_jacobian, rates
from driftfit.core.models.dictionary.losses import Quadratics, block_equations
from driftfit.core.models.dictionary.passes import first_pass, second_pass
from driftfit.core.models.dictionary.residuals import TrialDrift
from driftfit.core.models.dictionary.revision import Reviser
from driftfit.core.models.dictionary.scheme import Scheme
from driftfit.core.models.dictionary.scores import Passes, Scored, score_block
from driftfit.core.models.dictionary.sums import Sums
from driftfit.core.runtime import Runtime

FEWEST_STEPS = 4
_MOST_ROUNDS, _MOST_RESCREENINGS = 12, 2
_SETTLED = 0.25
# Nothing is claimed to be known to better than a millionth of the increments; below that, rounding would select terms.
_LEAST_NOISE = 1e-12

Shortlists = list[tuple[Indices, Indices]]


@dataclass(frozen=True)
class Round:
    passes: Passes
    scored: list[Scored]
    variances: Vector
    """For each equation, the variance per unit of time by which its unweighted sums are divided."""
    rates: Vector


class Estimation:
    """`known` holds each equation's noise variance, or NaN where it is to be estimated."""

    def __init__(self, record: Regression, known: Vector, runtime: Runtime) -> None:
        self.record, self.known = record, known
        self._runtime = runtime
        self._passes = 0

    def first_sums(self, scheme: Scheme) -> tuple[Scheme, Sums]:
        """Where inputs jump in most steps, too few would be left without those."""
        sums = self.sums(scheme)
        if sums.jumps and sums.steps < max(sums.jumps, 2 * FEWEST_STEPS):
            return self.first_sums(replace(scheme, ends_at_jumps=False))
        return scheme, sums

    def sums(self, scheme: Scheme, start: int = 0, stop: int | None = None) -> Sums:
        sums = first_pass(self.record, scheme, self._next_pass(), start, stop)
        terms = self.record.layout.terms
        sizes = np.zeros(len(terms))
        for panel, gram in zip(self.record.layout.panels, sums.grams, strict=True):
            sizes[panel.rows] = gram.diagonal()
        terms.require_moderate(sizes)
        if sums.steps < FEWEST_STEPS and stop is None and (scheme.lag or not sums.jumps):
            raise InputError(
                f"The data hold {sums.steps} usable steps from one row to the next, and a fit needs {FEWEST_STEPS}."
                " Record for longer, or check `group` and `time`."
            )
        return sums

    def settle(
        self, scheme: Scheme, sums: Sums, candidates: Mask, screen: Callable[[Loss], Shortlists]
    ) -> tuple[Round, Loss]:
        """The last round, and the loss over all candidates at its noise level."""
        layout = self.record.layout
        reviser = Reviser(self.record.observations, ~np.isnan(self.known) | (sums.squares == 0))
        quadratics = Quadratics(layout, sums, candidates)
        variances = self._variances(sums.squares / sums.duration, sums)
        rescreenings = 0
        for _ in range(_MOST_ROUNDS):
            clear, listed = _shortlists(quadratics.loss(variances), screen)
            latest = self.examine(scheme, sums, clear, listed, variances)
            loss = quadratics.loss(latest.variances)
            revised = None
            if scheme.order > 1:
                biases = np.array([each.truncation for each in latest.scored])
                revised = reviser.revise(latest.passes, biases, latest.rates.max())
            moved = np.abs(np.log(latest.variances / variances)) > _SETTLED
            variances = latest.variances
            if revised is None:
                # Terms on the edge of being clear can go in and out for ever, and matter little either way.
                if (rescreenings := rescreenings + 1) > _MOST_RESCREENINGS:
                    break
                doubtful = [place for place, states in enumerate(layout.blocks) if moved[list(states)].any()]
                again = zip(doubtful, *_shortlists([loss[place] for place in doubtful], screen), strict=True)
                if all(np.array_equal(new, clear[at]) and np.isin(more, listed[at]).all() for at, new, more in again):
                    break
                continue
            if not revised.has_same_sums(scheme):
                sums = self.sums(revised)
                quadratics = Quadratics(layout, sums, candidates)
            scheme = revised
        return latest, loss

    def examine(
        self, scheme: Scheme, sums: Sums, fitted: Sequence[Indices], listed: Sequence[Indices], variances: Vector
    ) -> Round:
        """Scores each block's `listed` coefficients, on the residuals of a fit of its `fitted` ones."""
        layout, data = self.record.layout, self.record.observations
        theta = np.zeros(len(layout.names))
        drifts, listed_rows = [], []
        for states, own_fitted, own_listed in zip(layout.blocks, fitted, listed, strict=True):
            system = block_equations(layout, sums, states, own_fitted, variances)
            theta[own_fitted] = generalized_inverse(system.design, system.gram)[0] @ system.target
            for state in states:
                equation = layout.equations[state]
                drifts.append(layout.drift(state, theta))
                listed_rows.append(equation.rows[equation.positions_of(own_listed)])
        trial = TrialDrift.of(drifts, listed_rows)
        residuals = second_pass(self.record, scheme, trial, self._next_pass())
        passes = Passes(layout, scheme, sums, theta, trial, residuals, trial.batch_length(data.rows), data.tracks)

        used = np.repeat(
            [len(own) / len(states) for own, states in zip(fitted, layout.blocks, strict=True)], len(layout.blocks[0])
        )
        dofs = np.maximum(sums.steps - used, 1)
        plain, weighted = (
            self._variances(total / sums.duration * sums.steps / dofs, sums) for total in residuals.totals.T[:2]
        )
        dofs[~np.isnan(self.known)] = np.inf
        speeds = rates(residuals, mean_jacobian(passes, theta))
        scored = [
            score_block(passes, states, own, weighted, dofs[list(states)].min(), speeds[list(states)].max())
            for states, own in zip(layout.blocks, listed, strict=True)
        ]
        # Screening leaves truncation out of the noise: a fit that lost true terms to it would then hide it.
        levels = np.repeat(
            [each.variance.level / (1 + each.truncation * (scheme.order > 1)) for each in scored], len(layout.blocks[0])
        )
        return Round(passes, scored, np.maximum(plain * levels, _least_variances(sums)), speeds)

    def _variances(self, estimated: Vector, sums: Sums) -> Vector:
        return np.where(np.isnan(self.known), np.maximum(estimated, _least_variances(sums)), self.known)

    def _next_pass(self) -> Runtime:
        """Two passes are usual and more are possible, so each takes half of the progress that is left."""
        left = 0.9 * 0.5**self._passes
        self._passes += 1
        return self._runtime.stage(0.9 - left, 0.9 - left / 2)


def _least_variances(sums: Sums) -> Vector:
    return np.where(sums.squares > 0, _LEAST_NOISE * sums.squares * sums.steps / sums.duration, 1.0)


def _shortlists(loss: Loss, screen: Callable[[Loss], Shortlists]) -> tuple[list[Indices], list[Indices]]:
    pairs = list(zip(loss, screen(loss), strict=True))
    return [block.indices[clear] for block, (clear, _) in pairs], [
        block.indices[listed] for block, (_, listed) in pairs
    ]
