"""From a pilot fit and the chosen support to the result."""

import numpy as np
from pydantic import JsonValue

from driftfit.core.arrays import Indices
from driftfit.core.checks.assumptions import assumption_checks, solver_check
from driftfit.core.errors import LimitError
from driftfit.core.inference.coefficients import coefficients, contrast
from driftfit.core.inference.debiased import debiased
from driftfit.core.models.contract import FitDescription, Pilot, Refit
from driftfit.core.process.fitted import stored
from driftfit.core.result.fit import Covariance, Fit, FitDetails, FitResult
from driftfit.core.selection.choice import Choice
from driftfit.core.selection.selector import Selector
from driftfit.core.spec.data import Selection
from driftfit.core.spec.fit import FitRequest

MOST_COVARIANCE_ROWS = 2000
_FEW_COEFFICIENTS = 200
_FEW_BLOCKS = 100
_PLOTTED_CURVES = 24


def assemble(request: FitRequest, selector: Selector, choice: Choice) -> Fit:
    pilot, parameters, level = selector.pilot, selector.pilot.parameters, request.level
    combinations = {
        label: {parameters.index_of(name, "contrasts"): weight for name, weight in weights.items()}
        for label, weights in request.contrasts.items()
    }
    refit = pilot.refit(choice.support)
    reported = refit.estimate
    if not request.estimator.refit:
        # A quadratic knows of no bounds, so a penalty can push its minimum past one.
        penalized = parameters.to_user(refit.indices, choice.penalized[refit.indices])
        reported = np.clip(penalized, parameters.lower[refit.indices], parameters.upper[refit.indices])
    description = pilot.describe(refit, reported, level)
    support = refit.indices[(reported != 0) & ~parameters.constant[refit.indices]]
    checks = assumption_checks(pilot, choice, selector.gamma) | {"solver": solver_check(choice)}
    checks |= pilot.model.task.budget.checks()
    everything = np.arange(len(refit.indices))
    result = FitResult(
        support=[parameters.names[index] for index in support.tolist()],
        coefficients=coefficients(parameters, choice, refit, reported, level),
        equations=description.equations,
        noise=description.noise,
        structure=description.structure,
        derived=description.derived,
        contrasts=[contrast(label, weights, parameters, refit, level) for label, weights in combinations.items()],
        dropped=description.dropped,
        diagnostics=description.diagnostics | checks,
        data=description.data,
        settings=_settings(request, description, choice)
        | {
            "candidates": int(parameters.candidates.sum()),
            "forced": [parameters.names[index] for index in support[parameters.factors[support] == 0].tolist()],
        },
        path=selector.path(choice) if "path" in request.include else None,
        covariance=_covariance(pilot, refit, everything) if "covariance" in request.include else None,
        debiased=debiased(pilot, refit, level) if "debiased" in request.include else None,
    )
    if not pilot.model.task.wants_details:
        return Fit(result=result, details=FitDetails())
    if len(everything) <= _FEW_COEFFICIENTS:
        groups = [everything]
    else:
        groups = [np.flatnonzero(np.isin(refit.indices, block.indices)) for block in pilot.loss]
    return Fit(
        result=result,
        details=FitDetails(
            series=description.series,
            residuals=description.residuals,
            path=selector.path(choice, _PLOTTED_CURVES, _FEW_BLOCKS) if request.estimator.method != "mle" else None,
            process=description.fitted and stored(description.fitted),
            covariances=[
                _covariance(pilot, refit, group) for group in groups if 0 < len(group) <= MOST_COVARIANCE_ROWS
            ],
        ),
    )


def _covariance(pilot: Pilot, refit: Refit, positions: Indices) -> Covariance:
    if len(positions) > MOST_COVARIANCE_ROWS:
        raise LimitError(
            f"The covariance of {len(positions):,} coefficients is past the limit of {MOST_COVARIANCE_ROWS:,}."
            " Leave `covariance` out of `include`, and ask for `contrasts` instead."
        )
    names = [pilot.parameters.names[index] for index in refit.indices[positions].tolist()]
    return Covariance(names=names, matrix=np.nan_to_num(refit.covariance(positions), posinf=0, neginf=0).tolist())


def _settings(request: FitRequest, description: FitDescription, choice: Choice) -> dict[str, JsonValue]:
    data = request.data.model_dump(mode="json", include=set(Selection.model_fields))
    if summary := description.data:
        data |= summary.model_dump(mode="json", include={"time", "group", "columns", "inputs", "time_unit"})
        data["dt"] = summary.step if summary.regular else None
    return {
        "data": data,
        "model": request.model.model_dump(mode="json", exclude={"names", "estimate", "covariance"}),
        "estimator": request.estimator.model_dump(mode="json") | choice.settings,
        "level": request.level,
        "chosen": description.settings,
    }
