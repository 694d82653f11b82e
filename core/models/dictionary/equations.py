"""A fitted dictionary written out: for people, and as a process."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector
from driftfit.core.factorisation import Spectrum
from driftfit.core.formulas import Formula, parse, quote
from driftfit.core.formulas.tree import ONE
from driftfit.core.models.dictionary.chunks import Regression
from driftfit.core.models.dictionary.layout import Layout
from driftfit.core.models.dictionary.noise import NoiseEstimate
from driftfit.core.process import NoiseTerm
from driftfit.core.process.fitted import Fitted, fitted_at_end
from driftfit.core.sampling.scheme import Scheme


def equation_texts(layout: Layout, indices: Indices, values: Vector, sigmas: Vector) -> list[str]:
    texts = []
    for state, name in enumerate(layout.terms.states):
        parts = [(f"{values[place]:.4g}", term) for place, term in _terms(layout, state, indices) if values[place]]
        texts.append(
            f"d{quote(name)} = ({_drift(layout, state, parts)}) dt + {sigmas[state]:#.3g} dW".replace(". ", " ")
        )
    return texts


def fitted_process(
    record: Regression, scheme: Scheme, indices: Indices, values: Vector, noise: NoiseEstimate
) -> Fitted | None:
    process = record.layout.process
    estimates = {process.names[index]: value for index, value in zip(indices.tolist(), values.tolist(), strict=True)}
    process = replace(process, noise=_noise_terms(process.states, scheme, noise), values=estimates)
    measured = process.measured_with(
        dict(zip(process.states, np.sqrt(noise.measurement_variance).tolist(), strict=True))
    )
    return fitted_at_end(measured, record.observations, scheme.is_euler)


def _terms(layout: Layout, state: int, indices: Indices) -> Iterator[tuple[int, str]]:
    """The equation's terms among `indices`, each with its place there."""
    equation = layout.equations[state]
    own = equation.positions_of(indices)
    for place, row in zip(
        np.searchsorted(indices, equation.indices[own]).tolist(), equation.rows[own].tolist(), strict=True
    ):
        text = layout.terms.texts[row]
        is_factor = row < len(layout.terms.monomials) or parse(text).tree.operation not in ("add", "negative")
        yield place, text if is_factor and not text.startswith("-") else f"({text})"


def _drift(layout: Layout, state: int, parts: list[tuple[str, str]]) -> str:
    products = [factor if term == "1" else f"{factor}*{term}" for factor, term in parts]
    if layout.offset_rows[state] >= 0:
        products.insert(0, layout.terms.texts[layout.offset_rows[state]])
    signed = [f" - {product[1:]}" if product.startswith("-") else f" + {product}" for product in products[1:]]
    return "".join([*products[:1], *signed]) or "0"


def _noise_terms(states: Sequence[str], scheme: Scheme, noise: NoiseEstimate) -> tuple[tuple[NoiseTerm, ...], ...]:
    if np.count_nonzero(noise.covariance) == np.count_nonzero(noise.sigmas):
        root = np.eye(len(states))
    else:
        spectrum = Spectrum.of(noise.covariance)
        # A triangular root through QR exists where Cholesky's does not: for columns that share all their noise.
        root = np.linalg.qr((spectrum.vectors * np.sqrt(np.maximum(spectrum.values, 0))).T).R.T
    rows = []
    for state, name in enumerate(states):
        varies = state in scheme.noise_shapes
        factor = parse(_piecewise(quote(name), noise.shape(state))) if varies else Formula(ONE)
        weights = root[state] * (1 if varies else noise.sigmas[state])
        rows.append(tuple(NoiseTerm(at, float(weights[at]), factor) for at in np.flatnonzero(weights).tolist()))
    return tuple(rows)


def _piecewise(name: str, shape: Matrix) -> str:
    knots, sigmas = shape
    slopes = np.diff(sigmas) / np.diff(knots)
    bends = zip(knots[1:-1].tolist(), np.diff(slopes).tolist(), strict=True)
    line = f"{float(sigmas[1])!r} + ({float(slopes[0])!r})*({name} - ({float(knots[1])!r}))"
    return line + "".join(f" + ({bend!r})*max({name} - ({knot!r}), 0)" for knot, bend in bends)
