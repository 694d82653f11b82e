"""Paths and quantile bands from a finished fit."""

from driftfit.core.forecasts.forecaster import run_forecast

__all__ = ["run_forecast"]
