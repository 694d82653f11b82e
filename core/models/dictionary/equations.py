"""A fitted dictionary written out: for people, and for the simulator."""

from collections.abc import Iterator

import numpy as np
from pydantic import JsonValue

from driftfit.core.arrays import Indices, Matrix, Vector
from driftfit.core.factorisation import Spectrum
from driftfit.core.formulas import parse, quote
from driftfit.core.models.dictionary.chunks import Record
from driftfit.core.models.dictionary.layout import Layout
from driftfit.core.models.dictionary.noise import NoiseEstimate
from driftfit.core.models.dictionary.scheme import Scheme
from driftfit.core.result.fit import FittedProcess


def equation_texts(layout: Layout, indices: Indices, values: Vector, sigmas: Vector) -> list[str]:
    texts = []
    for state, name in enumerate(layout.terms.states):
        parts = [(f"{values[place]:.4g}", term) for place, term in _terms(layout, state, indices) if values[place]]
        texts.append(
            f"d{quote(name)} = ({_drift(layout, state, parts)}) dt + {sigmas[state]:#.3g} dW".replace(". ", " ")
        )
    return texts


def fitted_process(
    record: Record, scheme: Scheme, indices: Indices, values: Vector, noise: NoiseEstimate
) -> FittedProcess:
    layout, data = record.layout, record.trajectories
    states, prefix = layout.terms.states, "c"
    while any(name.startswith(prefix) for name in layout.terms.columns):
        prefix += "_"
    keys = [f"{prefix}{place}" for place in range(len(indices))]
    drift: dict[str, JsonValue] = {
        name: _drift(layout, state, [(keys[place], term) for place, term in _terms(layout, state, indices)])
        for state, name in enumerate(states)
    }
    last = data.read(data.rows - 1, data.rows)
    ends = dict(zip(layout.terms.columns, last.values[:, 0].tolist(), strict=True))
    simulation: dict[str, JsonValue] = {
        "model": {"kind": "sde", "drift": drift, "diffusion": _diffusion(states, scheme, noise)},
        "values": dict(zip(keys, values.tolist(), strict=True)),
        "dt": data.step,
        "horizon": max(data.duration, data.step),
        "initial": {name: ends[name] for name in states},
        "measurement_noise": dict(zip(states, np.sqrt(noise.blur).tolist(), strict=True)),
        "scheme": "euler" if scheme.order == 1 else "auto",
    }
    return FittedProcess(
        simulation=simulation,
        value_names={layout.names[index]: key for index, key in zip(indices.tolist(), keys, strict=True)},
        end_time=float(last.time[0]),
        covariates={name: ends[name] for name in data.inputs},
    )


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


def _diffusion(states: list[str], scheme: Scheme, noise: NoiseEstimate) -> dict[str, JsonValue]:
    sizes = [
        _piecewise(quote(name), noise.shape(state))
        if state in scheme.noise_shapes
        else repr(float(noise.sigmas[state]))
        for state, name in enumerate(states)
    ]
    if np.count_nonzero(noise.covariance) == np.count_nonzero(noise.sigmas):
        return dict(zip(states, sizes, strict=True))
    spectrum = Spectrum.of(noise.covariance)
    # A triangular root through QR exists where Cholesky's does not: for columns that share all their noise.
    root = np.linalg.qr((spectrum.vectors * np.sqrt(np.maximum(spectrum.values, 0))).T).R.T
    rows: dict[str, JsonValue] = {}
    for state, name in enumerate(states):
        if state in scheme.noise_shapes:
            rows[name] = [f"{entry!r}*({sizes[state]})" if entry else "0" for entry in root[state].tolist()]
        else:
            rows[name] = [repr(entry) for entry in (root[state] * noise.sigmas[state]).tolist()]
    return rows


def _piecewise(name: str, shape: Matrix) -> str:
    knots, sigmas = shape
    slopes = np.diff(sigmas) / np.diff(knots)
    bends = zip(knots[1:-1].tolist(), np.diff(slopes).tolist(), strict=True)
    line = f"{float(sigmas[1])!r} + ({float(slopes[0])!r})*({name} - ({float(knots[1])!r}))"
    return line + "".join(f" + ({bend!r})*max({name} - ({knot!r}), 0)" for knot, bend in bends)
