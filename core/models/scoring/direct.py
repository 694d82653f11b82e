"""Predicts each row straight from the one before, where every state is a column. It costs far less than a filter."""

import numpy as np
from scipy import linalg, sparse

from driftfit.core.arrays import Matrix, Vector, compiled
from driftfit.core.factorisation import COLLINEAR, unit_diagonal
from driftfit.core.formulas import evaluator
from driftfit.core.models.filtering.transitions import transitions
from driftfit.core.models.scoring.parts import Parts
from driftfit.core.models.scoring.record import Record, Stretch
from driftfit.core.process import TIME
from driftfit.core.process.expansion import affine_rows
from driftfit.core.process.structures import structure_states
from driftfit.core.sampling.lag_one import clear_z

# Up to so many columns, a dense product for each row costs no more than the trapezoid rule's passes.
_MOST_EXACT = 128
_SAMPLED_ROWS = 256


def is_direct(parts: Parts) -> bool:
    """Whether the states are the columns, but for drivers and subjects' means."""
    core, added = parts.core, dict.fromkeys(structure_states(parts.core), 0.0)
    is_own = all(each.formula.substitute(added).tree.name == each.column for each in core.observed)
    return is_own and [state for state in core.states if state not in added] == parts.columns


class Exact:
    """For a linear drift, a constant noise and even steps."""

    def __init__(self, forward: Matrix, covariance: Matrix) -> None:
        size = len(covariance)
        self._unmixing, self._variances = _unmixing(covariance)
        self._forward, self._shift = self._unmixing @ forward[:, :size], self._unmixing @ forward[:, size:]

    @classmethod
    def of(cls, record: Record) -> "Exact | None":
        parts, core, size = record.parts, record.parts.core, len(record.parts.columns)
        is_plain = core.is_seen_whole and not (parts.jumps or parts.fitted.is_chain or parts.fitted.filtering.outliers)
        if not (is_plain and record.is_complete and record.observations.regular and size <= _MOST_EXACT):
            return None
        matrix, curved = affine_rows(core.drift, parts.columns) if is_direct(parts) else (None, [0])
        is_varying = any(each.names for each in parts.noise_sizes.values())
        if matrix is None or curved or is_varying or any(each.noise for each in core.observed):
            return None
        coefficients = np.hstack([matrix.toarray(), _covariance(parts)])
        ((packed,),) = transitions(coefficients[None], np.array([record.observations.step]))
        covariance = np.zeros((size, size))
        covariance[np.tril_indices(size)] = covariance.T[np.tril_indices(size)] = packed[size * (size + 1) :]
        return cls(packed[: size * (size + 1)].reshape(size, -1), covariance) if np.isfinite(packed).all() else None

    def errors(self, stretch: Stretch) -> tuple[Matrix, Matrix, float]:
        errors = self._unmixing @ stretch.values
        errors[:, 1:] -= self._forward @ stretch.values[:, :-1] + self._shift
        return errors, self._variances[:, None], 0.0


class Trapezoid:
    """x₁ - x₀ - w (f₀ + f₁)/2 is taken as normal with the variance σ²w, and its Jacobian makes that a density of x₁.

    With w = 2 tanh(aΔ/2)/a for each column's own slope a, this is exact for columns that relax by themselves.
    """

    def __init__(self, record: Record, first: Stretch) -> None:
        self._parts = parts = record.parts
        core, self._size, self._step = parts.core, len(parts.columns), record.observations.step
        self._added = dict.fromkeys(structure_states(core), 0.0)
        drift = [each for state, each in zip(core.states, core.drift, strict=True) if state not in self._added]
        matrix, self._curved = affine_rows(drift, (*parts.columns, *self._added))
        self._linear, self._constants = matrix[:, : self._size], matrix[:, [-1]].toarray()
        self._rests = evaluator(drift[row] for row in self._curved)
        self._bends = evaluator(drift[row].derivative(parts.columns[row]) for row in self._curved)
        self._noises = evaluator(parts.noise_sizes[name] for name in parts.columns)

        places = {name: place for place, name in enumerate((*parts.columns, *self._added))}
        pairs = [(row, name) for row in self._curved for name in drift[row].names if name in places]
        sample = self._named(first, slice(None, None, len(first) // _SAMPLED_ROWS + 1))
        slopes = [np.mean(each) for each in evaluator(drift[row].derivative(name) for row, name in pairs)(sample)]
        at = [row for row, _ in pairs], [places[name] for _, name in pairs]
        jacobian = matrix[:, :-1] + sparse.csr_array((np.nan_to_num(slopes), at), (self._size, len(places)))
        self._own = jacobian.diagonal()[:, None]
        self._loops = self._of_loops(jacobian[:, : self._size])
        covariance = _covariance(parts)
        is_correlated = np.count_nonzero(covariance) > np.count_nonzero(covariance.diagonal())
        self._correlation = unit_diagonal(covariance)[0] if is_correlated else None
        self._hidden = _Hidden(parts, jacobian) if self._added or any(o.noise for o in core.observed) else None
        self._mixing: tuple[Matrix, Vector] | None = None

    def errors(self, stretch: Stretch) -> tuple[Matrix, Matrix, Vector | float]:
        """With the logarithm of the Jacobian at each row."""
        values, is_chain = stretch.values, self._parts.fitted.is_chain
        steps = stretch.steps[1:] if np.ptp(stretch.steps[stretch.steps > 0], axis=0, keepdims=True).any() else None
        weights = self._weights(np.array([stretch.steps.max()]) if steps is None else steps)
        before, after = self._named(stretch, slice(-1)), self._named(stretch, slice(1, None))
        after |= {name: before[name] for name in self._parts.fitted.held.intersection(stretch.inputs)}
        drift = self._linear @ values + self._constants
        moves = drift[:, :-1] if is_chain else (drift[:, :-1] + drift[:, 1:]) / 2
        for row, one, other in zip(self._curved, self._rests(before), self._rests(after), strict=True):
            moves[row] = one if is_chain else (one + other) / 2
        errors = np.zeros(values.shape)
        np.subtract(values[:, 1:], values[:, :-1], out=errors[:, 1:])
        errors[:, 1:] -= np.multiply(moves, weights, out=moves)
        variances = np.array(np.broadcast_arrays(*self._noises(before))).reshape(self._size, -1) ** 2 * weights
        variances = variances if variances.shape[1] == 1 else np.pad(variances, ((0, 0), (1, 0)), mode="edge")
        white = variances
        if self._hidden:
            variances = np.array(np.broadcast_to(variances, errors.shape))
            self._hidden.remove(errors, variances, stretch.steps, self._weights(stretch.steps), self._own)
        if self._correlation is not None:
            errors, variances = self._unmixed(errors, variances, white)
        return errors, variances, 0.0 if is_chain else self._log_jacobian(stretch, weights, after)

    def _named(self, stretch: Stretch, rows: slice) -> dict[str, Vector | float]:
        named = {TIME: stretch.time, **dict(zip(self._parts.columns, stretch.values, strict=True)), **stretch.inputs}
        return {**self._added, **{name: values[rows] for name, values in named.items()}}

    def _weights(self, steps: Vector) -> Matrix:
        halves = np.maximum(np.abs(self._own * steps / 2), 1e-100)
        return np.asarray(steps * (np.ones(halves.shape) if self._parts.fitted.is_chain else np.tanh(halves) / halves))

    def _of_loops(self, jacobian: sparse.csr_array) -> float:
        """What loops of links add to the logarithm of the Jacobian, at the mean slopes and the typical step."""
        weights = self._weights(np.array([self._step]))
        _, groups = sparse.csgraph.connected_components(jacobian, connection="strong")
        looped = np.flatnonzero(np.bincount(groups)[groups] > 1)
        matrix = np.eye(len(looped)) - weights[looped] / 2 * jacobian[looped][:, looped].toarray()
        return float(np.linalg.slogdet(matrix / matrix.diagonal())[1])

    def _log_jacobian(self, stretch: Stretch, weights: Matrix, after: dict[str, Vector | float]) -> Vector:
        own = np.delete(np.log(1 - weights * self._own / 2), self._curved, axis=0).sum(axis=0)
        for row, slope in zip(self._curved, self._bends(after), strict=True):
            own = own + np.log(np.abs(1 - weights[row] * slope / 2))
        # Most of it is from loops of two.
        loops = self._loops * np.mean(weights / self._weights(np.array([self._step])), axis=0) ** 2
        return np.append(0, np.broadcast_to(own + loops, len(stretch) - 1))

    def _unmixed(self, errors: Matrix, variances: Matrix, white: Matrix) -> tuple[Matrix, Matrix]:
        """Each error less what those of the columns before it tell of it. A jump tells no more than a large step."""
        assert self._correlation is not None
        if self._mixing is None:
            shares = np.sqrt(np.nan_to_num(np.nanmedian(white / variances, axis=1)))
            correlation = self._correlation * np.outer(shares, shares)
            np.fill_diagonal(correlation, 1)
            unmixing, left = _unmixing(correlation)
            self._mixing = np.eye(self._size) - unmixing, left[:, None]
        sizes, most = np.sqrt(variances), clear_z(1) if self._parts.jumps else np.inf
        told = self._mixing[0] @ np.clip(np.nan_to_num(errors / sizes, posinf=0, neginf=0), -most, most)
        return errors - told * sizes, variances * self._mixing[1]


class _Hidden:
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
        _filter_hidden(errors, variances, steps, weights, slopes[:, 0].copy(), *laws, self._own, self._shared)


@compiled
def _filter_hidden(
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


def _covariance(parts: Parts) -> Matrix:
    """σσᵀ of the columns, at the last state where it varies."""
    core, rows = parts.core, dict(zip(parts.core.states, parts.core.noise, strict=True))
    terms = [(place, term) for place, name in enumerate(parts.columns) for term in rows[name]]
    factors = [*dict.fromkeys(term.factor for _, term in terms)]
    sizes = dict(zip(factors, evaluator(factors)({k: np.float64(v) for k, v in parts.last.items()}), strict=True))
    at = [place for place, _ in terms], [term.source for _, term in terms]
    entries = [term.weight * sizes[term.factor] for _, term in terms]
    root = sparse.csr_array((entries, at), (len(parts.columns), core.sources))
    return np.asarray((root @ root.T).toarray())


def _unmixing(covariance: Matrix) -> tuple[Matrix, Vector]:
    """The unit triangle that takes from each error what the earlier ones tell of it, and the variances then left."""
    correlation, scales = unit_diagonal(covariance)
    root = linalg.cholesky(correlation + COLLINEAR**2 * np.eye(len(scales)), lower=True) * scales[:, None]
    sizes = root.diagonal()
    return linalg.solve_triangular(root / sizes, np.eye(len(scales)), lower=True), sizes**2
