"""Warms up as a compute process does, runs a job of each kind, and prints what they still had to compile or import."""

import gc
import json
import sys

from numba.core.dispatcher import Dispatcher

from driftfit.service.examples import EXAMPLES
from driftfit.worker import compute

SPRING = {
    "model": {"kind": "sde", "drift": {"x'": "-k*x - g*x' - c*x^3"}, "diffusion": {"x'": "s"}},
    "values": {"k": 4, "g": 0.5, "c": 1, "s": 1},
    "measurement_noise": 0.01,
    "dt": 0.1,
    "seed": 1,
}


def compiled():
    loops = [each for each in gc.get_objects() if issubclass(type(each), Dispatcher)]
    return {f"{loop.__name__}{types}" for loop in loops for types in loop.signatures}


def run_jobs():
    lorenz = EXAMPLES["fit"]["lorenz"][1]
    network = {"simulation": {"preset": {"name": "ornstein_uhlenbeck", "variables": 4}, "horizon": 100, "seed": 1}}
    requests = [request for name, (_, request) in EXAMPLES["fit"].items() if name != "dataset"]
    requests += [lorenz | {"estimator": {"scheme": "euler", "pre_estimator": "lasso", "tuning": "cv"}}]
    requests += [{"data": network, "estimator": {"method": method}} for method in ("lasso", "mle", "bridge", "po")]
    requests += [{"data": network, "include": ["path", "covariance", "debiased"]}]
    requests += [{"data": {"simulation": {"preset": {"name": "cox", "candidates": 2}, "seed": 1}}}]
    requests += [{"data": {"simulation": network["simulation"] | {"dt": 1.2, "horizon": 2000}}}]
    requests += [{"data": {"simulation": SPRING}}]
    for request in requests:
        fit = compute.fitting.run_fit(None, compute.FitRequest.model_validate(request))
        if fit.details.process:
            compute.forecasts.run_forecast(fit, compute.ForecastRequest(fit="", paths=10, seed=1), compute.Runtime())
    compute.studies.run_study(compute.StudyRequest.model_validate(network | {"replicates": 2}))


if __name__ == "__main__":
    compute.warm_up()
    loops, modules = compiled(), set(sys.modules)
    run_jobs()
    late = {"loops": sorted(compiled() - loops), "modules": sorted(set(sys.modules) - modules)}
    print(json.dumps({"warm": len(loops), **late}))
