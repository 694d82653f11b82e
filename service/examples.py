"""The requests that /docs offers. A test posts each one."""

from typing import Any

from driftfit.worker.records.new import Kind

DATASET_ID = "DATASET_ID"
FIT_ID = "FIT_ID"

_MEAN_REVERSION = {"kind": "sde", "drift": {"x": "a - b*x"}, "diffusion": {"x": "s"}}
_SIMULATION = {"model": _MEAN_REVERSION, "values": {"a": 1, "b": 2, "s": 0.5}, "dt": 0.05, "horizon": 200, "seed": 1}
_SPIRAL = [1.0, 0.62, 0.71, 0.33, 0.41, 0.05, 0.22, -0.13, 0.08, 0.19, -0.11, 0.02, -0.2, -0.04, 0.13, -0.06]

FILE = "t,x,y\n" + "".join(f"{time},{value},{_SPIRAL[-1 - time]}\n" for time, value in enumerate(_SPIRAL))
FORM_SPECS: dict[Kind, dict[str, Any]] = {"fit": {"level": 0.9}, "score": {"fit": FIT_ID}, "batch": {"each": "column"}}

EXAMPLES: dict[Kind, dict[str, tuple[str, dict[str, Any]]]] = {
    "fit": {
        "lorenz": (
            "Simulate the Lorenz system, and find its seven terms among the quadratics",
            {"data": {"simulation": {"preset": "lorenz", "seed": 1}}, "model": {"kind": "dictionary", "polynomial": 2}},
        ),
        "dataset": (
            "A linear network from a stored dataset (put in its id)",
            {"data": {"dataset": DATASET_ID}, "estimator": {"alpha": 0.01}},
        ),
        "table": ("A table given inline", {"data": {"table": {"x": _SPIRAL}, "dt": 0.5}}),
        "sde": (
            "A diffusion written as formulas, with a term too many",
            {"data": {"simulation": _SIMULATION}, "model": _MEAN_REVERSION | {"drift": {"x": "a - b*x + c*sin(5*x)"}}},
        ),
        "hawkes": (
            "Which types of event excite which",
            {"data": {"simulation": {"preset": {"name": "hawkes", "variables": 3}, "horizon": 1000, "seed": 1}}},
        ),
        "quadratic": (
            "Make another program's estimate sparse",
            {
                "model": {
                    "kind": "quadratic",
                    "names": ["a", "b"],
                    "estimate": [2.1, 0.03],
                    "covariance": [[0.04, 0.01], [0.01, 0.09]],
                },
                "estimator": {"method": "bridge"},
            },
        ),
    },
    "simulation": {
        "formulas": ("A mean-reverting process", _SIMULATION),
        "preset": ("A sparse network", {"preset": {"name": "ornstein_uhlenbeck", "variables": 5}, "horizon": 200}),
    },
    "study": {
        "estimators": (
            "Two estimators, as the record grows",
            {
                "simulation": {"preset": {"name": "ornstein_uhlenbeck", "variables": 3}},
                "estimators": [{"method": "adaptive_lasso"}, {"method": "lasso", "tuning": "bic"}],
                "sweep": {"horizon": [50, 200]},
                "replicates": 5,
                "seed": 1,
            },
        ),
        "record_length": (
            "How long a record a fitted system needs (put in the fit's id)",
            {"fit": FIT_ID, "replicates": 5},
        ),
    },
    "forecast": {"bands": ("Quantile bands from a fit (put in its id)", {"fit": FIT_ID, "paths": 200, "seed": 1})},
    "score": {
        "own_rows": ("Residuals and states of a fit's own rows (put in its id)", {"fit": FIT_ID}),
        "held_out": (
            "A fit on the later rows of a dataset (put in both ids)",
            {"fit": FIT_ID, "data": {"dataset": DATASET_ID, "start": 150}},
        ),
    },
    "batch": {
        "groups": ("Each path of a simulation", {"data": {"simulation": _SIMULATION | {"paths": 3}}, "each": "group"}),
        "columns": (
            "One model for each column of a dataset (put in its id)",
            {"data": {"dataset": DATASET_ID}, "model": _MEAN_REVERSION, "each": "column"},
        ),
        "back_test": (
            "Rolling windows, each scored on the rows that follow",
            {"data": {"simulation": _SIMULATION}, "each": {"window": 2000, "step": 1000, "score": True}},
        ),
    },
}
