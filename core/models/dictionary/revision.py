"""Chooses the scheme: a first guess, then whatever the residuals of the last fit ask for."""

from dataclasses import replace

import numpy as np
from scipy import special

from driftfit.core.arrays import Mask, Matrix, Vector
from driftfit.core.models.dictionary.dynamics import Echo, echo, input_echoes
from driftfit.core.models.dictionary.noise_shape import noise_shapes
from driftfit.core.models.dictionary.residuals import Residuals
from driftfit.core.models.dictionary.scheme import HIGHEST_ORDER, Scheme
from driftfit.core.models.dictionary.scores import LARGE_TRUNCATION, LEAST_PERSISTENCE, Passes
from driftfit.core.models.dictionary.sums import STEP_EDGES
from driftfit.core.tables import Observations

# Past this many rows the fourth-order rule costs no variance to speak of, and is usually the last word.
_LONG_RECORD = 2000
_TOLERATED_BIAS = 0.4
_SLIGHT_BIAS, _GROSS_BIAS = 0.1, 0.5
# Past this share of a low rule's residual, residuals that follow one another are the rule's doing.
_COARSE_TRUNCATION = 0.75
_ECHO_CHANCE = 0.002
_LIKELY_ECHO, _CHEAP_LAG, _FEWEST_PAIRS = 1.5, 0.5, 100
_MOST_STIFF_REVISIONS, _LEAST_SLOW_SHARE = 3, 0.1
_FIRST_LONGEST, _SHORTEST_LONGEST = 4, 3


def first_scheme(data: Observations, euler: bool) -> Scheme:
    measurement_variance = np.zeros(len(data.names))
    if euler:
        return Scheme(1, measurement_variance)
    order = 4 if data.rows > _LONG_RECORD else 2
    return Scheme(
        order, measurement_variance, longest=STEP_EDGES[_FIRST_LONGEST] * data.step, ends_at_jumps=bool(data.inputs)
    )


def echo_verdicts(found: Echo) -> tuple[Mask, Mask]:
    """The equations with clear measurement noise, and those that are clearly smoother than a diffusion."""
    needed = -special.ndtri(_ECHO_CHANCE / len(found.mean))
    # Slight noise in every column can be clear from all of them together.
    pooled = found.z.mean() * np.sqrt(len(found.mean)) / needed
    noisy = found.z < (-2 if pooled < -1.5 else -needed)
    return noisy, (found.z > (2 if pooled > 1.5 else needed)) & (found.correlation > 0.02)


class Reviser:
    """It remembers what has been tried, so that revisions come to an end."""

    def __init__(self, data: Observations, shapeless: Mask) -> None:
        self._typical_step = data.step
        self._shapeless = shapeless
        self._biases: dict[tuple[int, int], float] = {}
        self._order_is_final = self._is_coarse = False
        self._stiff_revisions = 0

    def revise(self, passes: Passes, biases: Vector, rate: float) -> Scheme | None:
        """A better scheme, if there is one. `biases` are the blocks' squared truncation errors in standard errors."""
        scheme, residuals = passes.scheme, passes.residuals
        self._is_coarse |= scheme.order <= 4 and residuals.truncation_shares.max() > _COARSE_TRUNCATION
        smooth = not self._is_coarse and (scheme.smooth or _is_mostly_smooth(residuals))
        if (stiff_drift := self._stiff_drift(passes)) is not None:
            # What else the residuals seem to ask for may come from those steps alone.
            self._biases.clear()
            return replace(scheme, stiff_drift=stiff_drift)
        # Where nothing is left of the drift after a step, higher rules only add noise.
        resolved = (passes.persistence >= LEAST_PERSISTENCE).reshape(len(biases), -1).all(axis=1)
        self._order_is_final |= not resolved.any()
        order = 2 if smooth or not resolved.any() else self._order(scheme, biases * resolved)
        longest = self._longest(passes, rate)
        lag, measurement_variance = _against_measurement_noise(passes, np.sqrt(biases.max() / residuals.steps))
        shapes = noise_shapes(residuals.sampled_residuals, residuals.sampled_columns[: len(residuals.totals)])
        shapes = {state: shape for state, shape in shapes.items() if not self._shapeless[state]}
        revised = replace(
            scheme,
            order=order,
            measurement_variance=measurement_variance,
            lag=lag,
            longest=longest,
            noise_shapes=shapes,
            smooth=smooth,
        )
        if not revised.has_same_sums(scheme) or smooth != scheme.smooth:
            return revised
        return (
            replace(scheme, noise_shapes=shapes | scheme.noise_shapes) if shapes.keys() - scheme.noise_shapes else None
        )

    def _stiff_drift(self, passes: Passes) -> Matrix | None:
        """The latest drift, if it is too fast for some steps that are still in use, and slow enough for many."""
        fast, too_fast = passes.residuals.fast_steps
        sums = passes.sums
        enough = sums.steps - fast >= (sums.steps + sums.stiff_steps) * _LEAST_SLOW_SHARE
        # If the steps that are left lead straight into the fast places, leaving out more would only hide that.
        enough &= not self._stiff_revisions or passes.persistence.min() >= LEAST_PERSISTENCE
        if not too_fast or not enough or self._stiff_revisions == _MOST_STIFF_REVISIONS:
            return None
        self._stiff_revisions += 1
        return passes.trial.drift

    def _order(self, scheme: Scheme, biases: Vector) -> int:
        """Rules converge only where a step is short beside an oscillation, so a higher one must prove better."""
        if self._order_is_final:
            return scheme.order
        self._biases[scheme.order, scheme.lag] = cost = float(np.log1p(biases).sum())
        if cost > self._biases.get((scheme.order - 2, scheme.lag), np.inf):
            self._order_is_final = True
            return scheme.order - 2
        return min(scheme.order + 2, HIGHEST_ORDER) if biases.max() > _TOLERATED_BIAS**2 else scheme.order

    def _longest(self, passes: Passes, rate: float) -> float:
        """Steps up to the fastest time scale are worth having. The limit moves only if that changes much."""
        edges, times = STEP_EDGES * self._typical_step, np.cumsum(passes.sums.time_by_step)
        now = int(np.searchsorted(edges, passes.scheme.longest))
        wanted = max(int(np.searchsorted(edges * rate, 1.0)) - 1, _SHORTEST_LONGEST)
        change = times[wanted] - times[now]
        matters = change > 0.1 * times[now] or change < -0.02 * times[now]
        return float(edges[wanted]) if matters else passes.scheme.longest


def _is_mostly_smooth(residuals: Residuals) -> bool:
    """The residuals of most equations follow one another, and not because the rule is too low."""
    smooth = echo_verdicts(echo(residuals))[1] & (residuals.truncation_shares < LARGE_TRUNCATION)
    return bool(smooth.mean() >= 0.5)


def _wants_lag(passes: Passes, found: Echo, truncation: float) -> bool:
    """Truncation also makes residuals follow one another, and a lag would lose the terms that do not persist."""
    drift, (noisy, smooth) = passes.trial.drift[:, :2].astype(int), echo_verdicts(found)
    resolved = passes.persistence >= LEAST_PERSISTENCE
    resolved[drift[passes.memoryless_terms[drift[:, 1]], 0]] = False
    noisy &= resolved
    if not resolved.all() or truncation > _SLIGHT_BIAS:
        return bool(noisy.any() and smooth.sum() <= noisy.sum())
    needed = -special.ndtri(_ECHO_CHANCE / len(passes.layout.terms.columns))
    likely = False
    # Noise that is not clear still biases. While the drift persists, the lag costs less variance than that.
    if passes.persistence.min() > _CHEAP_LAG and passes.scheme.order <= 4 and found.pairs > _FEWEST_PAIRS:
        likely = np.mean(np.minimum(found.z, 0) ** 2) > _LIKELY_ECHO**2
        # An outlier is measurement noise too, but is so much of the echo's scatter that only the correlation shows it.
        noisy |= found.correlation * np.sqrt(found.pairs) < -2 * needed
    in_inputs = (input_echoes(passes.residuals) < -needed).any()
    return bool(in_inputs or ((noisy.any() or likely) and smooth.sum() <= noisy.sum()))


def _against_measurement_noise(passes: Passes, truncation: float) -> tuple[int, Vector]:
    """`truncation` is the rule's predictable error over the noise of one step."""
    scheme, found = passes.scheme, echo(passes.residuals)
    if truncation > _GROSS_BIAS or not (scheme.lag or _wants_lag(passes, found, truncation)):
        return scheme.lag, scheme.measurement_variance
    if passes.layout.terms.is_linear:
        return 1, scheme.measurement_variance
    states = len(found.mean)
    measurement_variance = scheme.measurement_variance.copy()
    measurement_variance[:states] = np.where(found.z < -2, -found.mean, 0)
    return 1, measurement_variance if (
        np.abs(measurement_variance - scheme.measurement_variance)[:states] > 2.5 * found.std_error
    ).any() else scheme.measurement_variance
