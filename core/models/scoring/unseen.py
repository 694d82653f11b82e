"""What the trapezoid rule's residuals hold beside the noise, where no filter can be afforded."""

import numpy as np
from scipy import sparse

from driftfit.core.arrays import Matrix, Vector, compiled
from driftfit.core.models.scoring.parts import Parts
from driftfit.core.process.expansion import affine_rows
from driftfit.core.process.structures import structure_states


class Unseen:
    """Errors of measurement, subjects' means and drivers, filtered from the rule's residuals one column at a time."""

    def __init__(self, parts: Parts, jacobian: sparse.csr_array) -> None:
        core, size = parts.core, len(parts.columns)
        drifts, added = dict(zip(core.states, core.drift, strict=True)), structure_states(core)
        rates = np.array([-(drifts[state].derivative(state).constant or 0.0) for state in added])
        self._rates, self._loadings = rates[rates > 0], jacobian[:, size + np.flatnonzero(rates > 0)].toarray()
        offsets = affine_rows([each.formula for each in core.observed], (*parts.columns, *added))[0][:, size:-1]
        self._pulls = (jacobian[:, :size] @ offsets).power(2).sum(axis=1)
        self._errors = np.array([each.noise**2 for each in core.observed])
        self._own, self._shared = np.zeros((size, 5)), np.zeros((len(self._rates), len(self._rates) + 1))

    def remove(self, errors: Matrix, variances: Matrix, steps: Vector, weights: Matrix, slopes: Matrix) -> None:
        laws = self._errors, self._pulls, self._rates, np.ascontiguousarray(self._loadings)
        filter_unseen(errors, variances, steps, weights, slopes[:, 0].copy(), *laws, self._own, self._shared)


@compiled
def filter_unseen(
    errors: Matrix,
    variances: Matrix,
    steps: Vector,
    weights: Matrix,
    slopes: Vector,
    noises: Vector,
    pulls: Vector,
    rates: Vector,
    loadings: Matrix,
    own: Matrix,
    shared: Matrix,
) -> None:
    """`own` has each column's last error and its subject's pull: two means, two variances and their covariance.

    `shared` has the covariance of the drivers, and last their means. Columns are linked only through those.
    """
    count, cross = len(rates), np.zeros(len(rates))
    for row in range(1, len(steps)):
        for k in range(count):
            kept = np.exp(-rates[k] * steps[row]) * (steps[row] > 0)
            for m in range(count + 1):
                shared[k, m] *= kept
            for m in range(count):
                shared[m, k] *= kept
            shared[k, k] += 1 - kept * kept
        for i in range(len(own)):
            if steps[row] == 0:
                own[i, 0], own[i, 1], own[i, 2], own[i, 3], own[i, 4] = 0.0, 0.0, noises[i], pulls[i], 0.0
                continue
            weight = weights[i, row]
            new, old = 1 - slopes[i] * weight / 2, 1 + slopes[i] * weight / 2
            error, with_pull = (
                errors[i, row] + old * own[i, 0] - weight * own[i, 1],
                weight * own[i, 3] - old * own[i, 4],
            )
            variance = variances[i, row] + new * new * noises[i] + old * (old * own[i, 2] - weight * own[i, 4])
            variance += weight * with_pull
            for k in range(count):
                cross[k] = 0.0
                for m in range(count):
                    cross[k] += weight * shared[k, m] * loadings[i, m]
                error -= weight * loadings[i, k] * shared[k, count]
                variance += weight * loadings[i, k] * cross[k]
            errors[i, row], variances[i, row], with_error = error, variance, new * noises[i]
            own[i, 0], own[i, 1] = with_error * error / variance, own[i, 1] + with_pull * error / variance
            own[i, 2], own[i, 3] = noises[i] - with_error**2 / variance, own[i, 3] - with_pull**2 / variance
            own[i, 4] = -with_error * with_pull / variance
            for k in range(count):
                shared[k, count] += cross[k] * error / variance
                for m in range(count):
                    shared[k, m] -= cross[k] * cross[m] / variance
