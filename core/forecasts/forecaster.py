"""From a finished fit to its forecast."""

import numpy as np

from driftfit.core.arrays import Matrix, single_threaded_blas
from driftfit.core.errors import InputError
from driftfit.core.forecasts.dates import date_notes, forecast_dates
from driftfit.core.forecasts.diffusion import diffusion_futures
from driftfit.core.forecasts.hawkes import hawkes_futures
from driftfit.core.forecasts.question import Question, read_question
from driftfit.core.forecasts.stability import tail_notes
from driftfit.core.result.fit import Fit
from driftfit.core.result.forecast import Band, ColumnForecast, ForecastResult
from driftfit.core.runtime import Runtime
from driftfit.core.simulation import draw_seed
from driftfit.core.spec.forecast import ForecastRequest

_LARGEST = 1e150


def run_forecast(fit: Fit, request: ForecastRequest, runtime: Runtime | None = None) -> ForecastResult:
    """The same fit, request and seed give the same answer, whatever the runtime."""
    question, runtime = read_question(fit, request), runtime or Runtime()
    seed = draw_seed() if request.seed is None else request.seed
    follow = hawkes_futures if question.process.is_cascade else diffusion_futures
    with single_threaded_blas():
        futures = follow(question, np.random.default_rng(seed), runtime.stage(0, 0.9))
    runtime.progress(0.9, "taking quantiles")
    resolved = {
        "fit": request.fit or None,
        "horizon": question.horizon,
        "dt": question.dt,
        "columns": [*futures.columns],
        "seed": seed,
        "time_unit": question.data.time_unit,
    }
    return ForecastResult(
        time=question.times.tolist(),
        dates=forecast_dates(question),
        columns=[_summary(name, paths, request) for name, paths in futures.columns.items()],
        notes=futures.notes + tail_notes(futures.columns) + date_notes(question) + _record_notes(question),
        settings=request.model_dump(mode="json") | resolved | futures.settings,
    )


def _summary(name: str, paths: Matrix, request: ForecastRequest) -> ColumnForecast:
    if not np.abs(paths).max() < _LARGEST:
        raise InputError(f"The fitted model is unstable: {name!r} grows without bound. Ask for a shorter `horizon`.")
    # Between these order statistics a new path falls with just the stated probability, however few the paths.
    bands = np.quantile(paths, request.quantiles, axis=0, method="weibull")
    moves = paths - paths[0, 0]
    return ColumnForecast(
        name=name,
        mean=(paths[0, 0] + moves.mean(axis=0)).tolist(),
        std=moves.std(axis=0).tolist(),
        quantiles=[Band(probability=p, values=band.tolist()) for p, band in zip(request.quantiles, bands, strict=True)],
        paths=paths[: request.sample_paths].tolist(),
    )


def _record_notes(question: Question) -> list[str]:
    notes, data = [], question.data
    if data.trajectories > 1:
        notes.append(
            f"The record has {data.trajectories:,} trajectories, and the forecast continues the last. "
            "To continue another, give its state in `initial`."
        )
    if question.horizon > data.duration:
        notes.append(f"The horizon is longer than the whole record, which lasts {data.duration:.4g}.")
    if (verdict := question.fit.result.verdict) and verdict.status != "fits":
        return [
            *notes,
            f"The bands hold only if the model does, and its verdict is `{verdict.status}`. {verdict.reason}",
        ]
    doubts = question.fit.result.diagnostics.items()
    if warned := [f"`{name}`" for name, check in doubts if check.status == "warning"]:
        notes.append(f"The bands hold only if the model does, and the fit's diagnostics warn of {', '.join(warned)}.")
    return notes
