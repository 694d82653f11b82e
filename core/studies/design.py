"""A study request with every default resolved: what to simulate and what to fit at each value of the sweep."""

from collections import Counter
from dataclasses import dataclass

from pydantic import JsonValue

from driftfit.core.errors import InputError
from driftfit.core.result.base import listing
from driftfit.core.result.fit import Fit
from driftfit.core.spec.estimator import Estimator
from driftfit.core.spec.fit import FitRequest
from driftfit.core.spec.model import NO_LISTED_CANDIDATES
from driftfit.core.spec.simulation import ProcessModel, SimulationSpec
from driftfit.core.spec.study import FIT_MULTIPLES, Contender, StudyRequest, Sweep, Swept, simulation_at
from driftfit.core.studies.source import Source, fitted_source

Origin = tuple[FitRequest, Fit]


@dataclass(frozen=True)
class Point:
    """One value of the sweep. A `model` of None is the simulation's own."""

    value: float
    simulation: SimulationSpec
    model: ProcessModel | None


@dataclass(frozen=True)
class StudyDesign:
    request: StudyRequest
    source: Source
    swept: Swept
    points: list[Point]
    estimators: dict[str, Estimator]
    """By label."""
    seed: int

    @property
    def records(self) -> int:
        return len(self.points) * self.request.replicates

    @property
    def notes(self) -> list[str]:
        correcting = [label for label, each in self.estimators.items() if each.scheme == "auto"]
        if not (correcting and self.request.simulation and self.request.simulation.scheme == "euler"):
            return self.source.notes
        return [
            f"The records are an Euler chain, which {listing(correcting)} will take for a continuous process. "
            'That is a bias of the study, unless the estimator has `scheme: "euler"` too.'
        ]

    @property
    def settings(self) -> dict[str, JsonValue]:
        simulation, model = self.source.simulation, self.request.model or self.source.model
        sampled = {"dt": simulation.spacing, "horizon": simulation.duration}
        return {
            "seed": self.seed,
            "simulation": simulation.model_dump(mode="json", exclude={"seed"}) | sampled,
            "fit": self.request.fit,
            "model": model.model_dump(mode="json") if model else None,
            "estimators": {label: each.model_dump(mode="json") for label, each in self.estimators.items()},
            "sweep": {self.swept: [point.value for point in self.points]},
        }


def design_study(request: StudyRequest, origin: Origin | None, seed: int) -> StudyDesign:
    if request.simulation:
        source, horizons = Source(request.simulation), [request.simulation.duration]
    elif origin:
        source = fitted_source(*origin, request)
        rounded = (float(f"{source.simulation.duration * multiple:.3g}") for multiple in FIT_MULTIPLES)
        horizons = [max(horizon, source.simulation.spacing) for horizon in rounded]
    else:
        raise InputError("`fit` names a job of a running service. Without one, give a `simulation`.")
    sweep = request.sweep or Sweep(horizon=horizons)
    points = [_point(source, request.model or source.model, sweep.over, value) for value in sweep.points]
    contenders = request.estimators or [Contender(**source.estimator.model_dump())]
    return StudyDesign(request, source, sweep.over, points, _labelled(contenders), seed)


def _point(source: Source, model: ProcessModel | None, swept: Swept, value: float) -> Point:
    simulation = simulation_at(source.simulation, swept, value)
    if swept == "candidates" and not (simulation.preset and simulation.preset.sweeps):
        if not (model := model or simulation.model):
            raise InputError(NO_LISTED_CANDIDATES)
        model = model.with_candidates(int(value))
    return Point(value, simulation, model)


def _labelled(contenders: list[Contender]) -> dict[str, Estimator]:
    estimators, seen = {}, Counter[str]()
    for contender in contenders:
        label = name = contender.label or _described(contender)
        while label in estimators:
            seen[name] += 1
            label = f"{name} #{seen[name] + 1}"
        estimators[label] = Estimator(**contender.model_dump(exclude={"label"}))
    return estimators


def _described(contender: Contender) -> str:
    changed = contender.model_dump(exclude_defaults=True, exclude={"method"})
    settings = (key if isinstance(value, list | dict) else f"{key}={value}".lower() for key, value in changed.items())
    return f"{contender.method} ({', '.join(settings)})" if changed else contender.method
