"""Each preset as an ordinary spec, with its truth drawn."""

from typing import Any

import numpy as np

from driftfit.core.spec import presets
from driftfit.core.spec.simulation import SimulationSpec

Fields = dict[str, Any]

_COX_EFFECTS = (2, -1, 1, -0.5, -1.5, 1.5, 0.5, 0.75)
_VOLATILITY_EFFECTS = (1, 1, -1, -1, 0.5)


def spell_out(spec: SimulationSpec, rng: np.random.Generator) -> SimulationSpec:
    """The spec with a model in place of its preset, and with `dt` and `horizon`. The user's own settings prevail."""
    given = {field: value for field, value in spec if value is not None and field != "preset"}
    given |= {"dt": spec.spacing, "horizon": spec.duration}
    drawn = _fields(spec.preset, rng) if spec.preset else {}
    return SimulationSpec.model_validate(drawn | given | {"values": drawn.get("values", {}) | spec.values})


def _fields(preset: presets.Preset, rng: np.random.Generator) -> Fields:
    match preset:
        case presets.PaperPreset():
            return _cosines(preset, rng)
        case presets.NetworkPreset():
            return _network(preset, rng)
        case presets.LorenzPreset():
            values = {"x:x": -10, "x:y": 10, "y:x": 28, "y:y": -1, "y:x*z": -1, "z:z": -8 / 3, "z:x*y": 1}
            return {"model": {"polynomial": 2, "noise": preset.noise}, "values": values, "initial": [1, 1, 25]}
        case presets.CoxPreset():
            names = _names(preset.candidates)
            return {
                "model": {"kind": "cox", "counts": "events"},
                "values": dict(zip(names, _COX_EFFECTS, strict=False)),
                "covariates": _relaxing(names, rate=0.5, noise=0.4),
            }
        case presets.VolatilityPreset():
            names = _names(preset.candidates)
            exponent = " + ".join(f"b{name[1:]}*sin({name})" for name in names)
            effects = [*_VOLATILITY_EFFECTS, *[0] * len(names)]
            return {
                "model": {"drift": {"y": "0"}, "diffusion": {"y": f"exp({exponent})"}},
                "values": {f"b{name[1:]}": effect for name, effect in zip(names, effects, strict=False)},
                "covariates": _relaxing(names, rate=5, noise=2),
            }
        case presets.HawkesPreset():
            names = _names(preset.variables)
            values = {f"{name}:1": 0.3 for name in names}
            for name in names:
                for parent in np.sort(rng.choice(len(names), min(2, len(names)), replace=False)):
                    values[f"{name}:{names[parent]}"] = rng.uniform(0.15, 0.35)
            return {"model": {"kind": "hawkes", "mark": "type", "decay": 2}, "values": values}


def _cosines(preset: presets.PaperPreset, rng: np.random.Generator) -> Fields:
    fields = [f"-cos({frequency}*self)" for frequency in range(2, preset.candidates + 2)]
    active = max(1, round((1 - preset.sparsity) * len(fields)))
    chosen = np.sort(rng.choice(len(fields), active, replace=False))
    return {
        "model": {"polynomial": None, "shared": fields, "offset": f"-{3 * active}*self", "noise": 1},
        "values": {fields[index]: rng.uniform(2, 3) for index in chosen},
        "columns": _names(preset.variables),
    }


def _network(preset: presets.NetworkPreset, rng: np.random.Generator) -> Fields:
    names = _names(preset.variables)
    values: dict[str, float] = {}
    for row, name in enumerate(names):
        others = rng.choice(len(names) - 1, min(preset.parents, len(names) - 1), replace=False)
        sizes = rng.uniform(0.5, 1, len(others))
        entries = dict(zip(others + (others >= row), sizes * rng.choice([-1, 1], len(others)), strict=True))
        # A dominant diagonal makes the network stable, whatever its size.
        entries[row] = -sizes.sum() - rng.uniform(0.3, 0.8)
        values |= {f"{name}:{names[column]}": entries[column] for column in sorted(entries)}
    return {"model": {}, "values": values, "columns": names}


def _names(count: int) -> list[str]:
    return [f"x{number}" for number in range(1, count + 1)]


def _relaxing(names: list[str], rate: float, noise: float) -> Fields:
    return {"drift": dict.fromkeys(names, f"-{rate}*self"), "diffusion": dict.fromkeys(names, str(noise))}
