"""Dates count from the earliest one in their own table, so two tables of one series have different time axes."""

import numpy as np

from driftfit.core.errors import InputError
from driftfit.core.result.data import DataSummary
from driftfit.core.spec.data import Selection
from driftfit.core.tables.clock import MICROSECONDS


def time_shift(fitted: DataSummary, other: DataSummary, selection: Selection) -> float:
    """What to add to the `other` times to put them on the `fitted` axis."""
    if fitted.time_origin == other.time_origin:
        return 0.0
    if fitted.time_origin is None or other.time_origin is None or selection.calendar == "business_days":
        raise InputError(
            "The model depends on the time, and these times start elsewhere. Send the fitted rows too, and name the"
            " first new one in `start`."
        )
    later = float((np.datetime64(other.time_origin) - np.datetime64(fitted.time_origin)) / np.timedelta64(1, "us"))
    if selection.calendar == "months":
        later = round(later / MICROSECONDS["month"]) * MICROSECONDS["month"]
    return (-later if selection.reverse_time else later) / MICROSECONDS[fitted.time_unit]
