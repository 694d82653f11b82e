"""A simulation in words: what was drawn, and from which values."""

from typing import cast

from driftfit.core.result.simulation import SimulationResult
from driftfit.core.wording.numbers import counted, number
from driftfit.core.wording.sections import Grid, Section, facts, filled

_MOST_VALUES = 30


def simulation_sections(result: SimulationResult) -> list[Section]:
    settings = result.settings
    dt, horizon = (cast(float | None, settings.get(name)) for name in ("dt", "horizon"))
    times = [dt and f"step {number(dt)}", horizon and f"duration {number(horizon)}"]
    pairs = [
        ("Rows", f"{result.rows:,} in {counted(cast(int, settings['paths']), 'path')}"),
        ("Time", "; ".join(text for text in times if isinstance(text, str))),
        ("Method", settings["method"]),
        ("Seed", settings["seed"]),
        ("Dataset", result.dataset or None),
        ("Events", result.events),
    ]
    rows = [[name, f"{value:.6g}"] for name, value in result.truth.items()]
    truth = Grid(["name", "value"], rows[:_MOST_VALUES], len(rows[_MOST_VALUES:]))
    return filled(
        Section("Simulation", facts([(label, str(text)) for label, text in pairs if text is not None])),
        Section("True coefficients", [truth] * bool(rows)),
    )
