"""How the data folders of each format version were made: `python -m tests.service.data_folders`.

first_version.tar.gz holds a job of each kind and ending. first_version_fits.tar.gz holds a fit of each kind of model
and each form of fitted process, with a forecast and a study from it; release 0.1.0 (commit b2330f0) wrote it.
second_version_fits.tar.gz holds the same in format 2. All data are simulated.

Once a version is released its folder stands for what users have, and is never made again.
"""

import tarfile
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from driftfit.worker.layout import FORMAT
from tests.jobs import as_csv, driven_pair, pid_of, result_of, run, study, submit, upload
from tests.processes import Server

ARCHIVE = Path(__file__).with_name("first_version.tar.gz")
FITS_ARCHIVES = {1: ARCHIVE.with_name("first_version_fits.tar.gz"), 2: ARCHIVE.with_name("second_version_fits.tar.gz")}
TABLE = driven_pair(600)
STEP = 0.1


def write(folder):
    """A dataset, a job of each kind, a failed one, and one that was running when the service stopped."""
    with Server(folder, concurrency=1) as server:
        http = server.http
        request = {"data": {"dataset": upload(http, as_csv(TABLE))}}
        fit = submit(http, "fits", request)
        result_of(http, fit)
        submit(http, "fits", {"data": request["data"] | {"transform": "log"}})
        run(http, "simulations", {"preset": "lorenz", "horizon": 1, "seed": 1})
        run(http, "studies", study(2))
        run(http, "forecasts", {"fit": fit, "paths": 10, "sample_paths": 0})
        server.children("compute")[0].suspend()
        pid_of(server, submit(http, "fits", request))
    pack(server.data_dir, ARCHIVE)


def diffusion(rng, rows, start, drift, sigma, clock="t"):
    """Euler's scheme on a tenth of the step, from time 5, so that a fit must remember where its record began."""
    state, step, path = np.array([*start.values()], float), STEP / 10, []
    for time in 5 + step * np.arange(10 * rows):
        path.append(state)
        kick = np.dot(sigma(*state), rng.standard_normal(len(state))) * step**0.5
        state = state + np.multiply(drift(time, *state), step) + kick
    return pl.DataFrame({clock: 5 + STEP * np.arange(rows), **dict(zip(start, np.transpose(path[::10]), strict=True))})


def cascades(rng, horizon):
    """Buys beget buys and sells, after a mean wait of half a unit."""
    events = [(time, side) for side in ("buy", "sell") for time in rng.uniform(0, horizon, horizon // 3)]
    for time, side in events:
        if side == "buy":
            events += [(time + rng.exponential(0.5), kind) for kind in ("buy", "sell") for _ in range(rng.poisson(0.5))]
    return pl.DataFrame(sorted(events), ["t", "side"], orient="row").filter(pl.col("t") < horizon)


def simulated_tables():
    """By name. Short and rounded, to keep the archive small."""
    rng = np.random.default_rng(1)
    pair = diffusion(rng, 300, {"x": 1, "y": 0}, lambda t, x, y: [-x, 2 * x - 2 * y], lambda *_: [[1, 0], [0, 1]])
    forced = diffusion(
        rng,
        300,
        {"x": 0, "u": 0},
        lambda t, x, u: [-2 * x + 2 * u + 3 * np.sin(t), -u],
        lambda *_: [[0.5, 0], [0, 1]],
        clock="seconds",
    )
    noisy = diffusion(
        rng,
        3000,
        {"x": 2, "y": 0},
        lambda t, x, y: [2 - x, -y],
        lambda x, y: [[0.5 * x, 0], [0.7, 0.7]],
    )
    measurement_noise = pl.Series(rng.normal(0, 0.2, len(noisy)))
    rates = diffusion(
        rng,
        300,
        {"r": 2, "s": 0},
        lambda t, r, s: [4 - 2 * r, -2 * s],
        lambda r, s: [[0.5 * r**0.5, 0], [0.6, 0.8]],
    )
    swing = diffusion(
        rng, 300, {"x": 1, "v": 0}, lambda t, x, v: [v, -4 * np.sin(x) - v], lambda *_: [[0, 0], [0, 0.7]]
    )
    growth = pl.DataFrame(
        {"day": [datetime(2024, 1, 1) + timedelta(days) for days in range(300)], "cells": 100 * np.exp(pair["x"])}
    )
    seconds, (light, heat) = pair["t"].to_numpy(), rng.standard_normal((2, 300))
    spikes = rng.poisson(STEP * np.exp(2 + 0.8 * light + 0.7 * np.sin(seconds)))
    lamp = pl.DataFrame({"seconds": seconds, "light": light, "heat": heat})
    tables = {
        "pair": pair,
        "forced": forced,
        "noisy": noisy.with_columns(pl.col("x").round(2), (pl.col("y") + measurement_noise).round(2)),
        "growth": growth,
        "rates": rates,
        "swing": swing,
        "counts": lamp.with_columns(spikes=spikes.astype(float)),
        "lamp": lamp,
        "spikes": pl.DataFrame({"seconds": np.sort(np.repeat(seconds, spikes) + rng.uniform(0, STEP, spikes.sum()))}),
        "trades": cascades(rng, 300),
    }
    return {name: table.with_columns(pl.col(pl.Float64).round(3)) for name, table in tables.items()}


def sde(drift, diffusion, **more):
    return {"kind": "sde", "drift": drift, "diffusion": diffusion, **more}


def fit_requests(datasets):
    """`datasets` has the id of each simulated table."""

    def on(table, model, **data):
        return {"data": {"dataset": datasets[table], **data}, "model": model}

    bounds = {"gamma": {"lower": 0, "upper": 1, "penalized": False}, "kappa": {"start": 1, "lower": 0}}
    intensity = "k*exp(a*light + b*heat + c*sin(seconds))"
    return [
        on("pair", {}),
        on("forced", {"terms": ["sin(t)"]}, time="seconds", inputs=["u"]),
        on("forced", {"terms": ["sin(seconds)"]}, time="seconds", inputs=["u"]),
        on("pair", {"polynomial": None, "shared": ["self", {"y": "x"}, "self^3"], "offset": {"y": "-y"}}),
        on("noisy", {}),
        on("growth", {}, transform="log"),
        on("pair", {}) | {"estimator": {"scheme": "euler"}},
        on("rates", sde({"r": "kappa*(mu - r)"}, {"r": "sigma*r^gamma"}, parameters=bounds)),
        on("rates", sde({"r": "a - b*r", "s": "c*r - k*s"}, {"r": ["p*sqrt(r)"], "s": ["q", "w"]})),
        on("swing", sde({"x": "v", "v": "-g*sin(x) - c*v"}, {"x": "0", "v": "s"})),
        on("forced", sde({"x": "-a*x + b*u + c*sin(seconds)"}, {"x": "s"}), time="seconds"),
        on("counts", {"kind": "cox", "counts": "spikes"}),
        on("counts", {"kind": "cox", "counts": "spikes", "intensity": intensity}, time="seconds"),
        on("lamp", {"kind": "cox", "events": datasets["spikes"]}),
        on("trades", {"kind": "hawkes", "mark": "side"}),
        {
            "model": {
                "kind": "quadratic",
                "names": ["age", "dose", "weight"],
                "estimate": [0.5, -1.1, 0.08],
                "covariance": [[0.01, 0.002, -0.004], [0.002, 0.04, 0], [-0.004, 0, 0.01]],
            }
        },
    ]


def write_fits(folder):
    """Each fit, then a forecast and a study from it if it has dynamics."""
    with Server(folder, concurrency=1) as server:
        http, datasets = server.http, {}
        for name, table in simulated_tables().items():
            datasets[name] = http.post("/v1/datasets", files={"file": (name, as_csv(table))}).json()["id"]
        moving = {datasets["forced"]: ["u"], datasets["counts"]: ["light", "heat"], datasets["lamp"]: ["light", "heat"]}
        for request in fit_requests(datasets):
            fit = submit(http, "fits", request)
            result_of(http, fit)
            if "data" not in request:
                continue
            run(http, "forecasts", {"fit": fit, "paths": 20, "sample_paths": 1, "quantiles": [0.9], "seed": 1})
            small = {"fit": fit, "replicates": 2, "sweep": {"horizon": [50]}, "seed": 1}
            if names := moving.get(request["data"]["dataset"]):
                small["covariates"] = {"drift": dict.fromkeys(names, "-self"), "diffusion": dict.fromkeys(names, "1")}
            run(http, "studies", small)
    pack(server.data_dir, FITS_ARCHIVES[FORMAT])


def pack(data_dir, path):
    def without_owner(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(path, "w:gz") as archive:
        for name in ("driftfit.sqlite", "storage"):
            archive.add(data_dir / name, name, filter=without_owner)


if __name__ == "__main__":
    for path, make in ((ARCHIVE, write), (FITS_ARCHIVES[FORMAT], write_fits)):
        if not path.exists():
            with tempfile.TemporaryDirectory() as scratch:
                make(Path(scratch))
