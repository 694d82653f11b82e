"""The future events of a fitted Hawkes process."""

from dataclasses import replace

import numpy as np

from driftfit.core.errors import InputError
from driftfit.core.forecasts.question import Futures, Question, require_known
from driftfit.core.forecasts.uncertainty import draw_factors, draw_values, uncertainty_notes
from driftfit.core.runtime import Runtime
from driftfit.core.simulation.events import as_hawkes, draw_hawkes, require_few_events

_MOST_DRAWS = 250
_LARGEST_RATIO = 0.999


def hawkes_futures(question: Question, rng: np.random.Generator, runtime: Runtime) -> Futures:
    """Paths take turns at a few hundred draws of the coefficients, since those of one draw are simulated together."""
    request, fitted = question.request, as_hawkes(question.process)
    reported = question.reported(fitted.kinds)
    require_known("inputs", request.inputs, ())
    require_known("initial", request.initial, fitted.kinds)
    further = {kind: values for kind, values in question.fitted.history.items() if kind not in request.initial}
    excitation = fitted.excitation({**question.fitted.last, **request.initial}, further)
    if (ratio := fitted.branching_ratio) >= 1:
        raise InputError(
            f"The fitted model is unstable: its branching ratio is {ratio:.4g}, so each event begets at least one more "
            "and their number explodes. Fit a steadier stretch of the record."
        )
    require_few_events(request.paths * question.horizon * float(fitted.rates.sum()))

    count = min(request.paths, _MOST_DRAWS)
    draws, decays = {}, np.full(count, fitted.decay)
    if request.parameter_uncertainty:
        draws = draw_values(question, count, rng)
        if decay := question.fit.result.derived.get("decay"):
            decays *= draw_factors(decay, count, rng)
    counts = np.zeros((len(fitted.kinds), request.paths, question.steps + 1))
    places = [question.process.names.index(name) for name in draws]
    for turn in range(count):
        process = replace(fitted, coefficients=fitted.coefficients.copy(), decay=decays[turn])
        process.coefficients.flat[places] = [max(drawn[turn], 0.0) for drawn in draws.values()]
        if (ratio := process.branching_ratio) > _LARGEST_RATIO:
            process.branching[:] *= _LARGEST_RATIO / ratio
        own = counts[:, turn::count]
        path, time, kind, _ = draw_hawkes(
            process, excitation, question.fitted.end_time, question.horizon, own.shape[1], rng
        )
        np.add.at(own, (kind, path, np.minimum(time // question.dt + 1, question.steps).astype(int)), 1)
        runtime.progress((turn + 1) / count, "simulating")
    counts.cumsum(axis=2, out=counts)
    return Futures(
        {name: counts[fitted.kinds.index(name)] for name in reported},
        uncertainty_notes(question, draws),
        {"initial": dict(zip(fitted.kinds, excitation[0].tolist(), strict=True))},
    )
