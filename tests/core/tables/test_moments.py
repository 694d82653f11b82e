from datetime import datetime, timedelta

import numpy as np
import pytest

from driftfit.core.tables import as_table
from tests.core.tables.support import cells, everything, noise, paths

MONTHS = [datetime(2020 + i // 12, i % 12 + 1, 1) for i in range(30)]
DAYS = [datetime(2023, 12, 20) + timedelta(i) for i in range(30)]
HOURS = [datetime(2023, 12, 31, 9) + timedelta(hours=i) for i in range(30)]


@pytest.mark.parametrize(
    ("header", "form", "moments"),
    [
        ("year,month", "%Y,%m", MONTHS),
        ("Month,Year", "%B,%Y", MONTHS),
        ("year,month,day", "%Y,%m,%d", DAYS),
        ("year,month,day,hour", "%Y,%m,%d,%H", HOURS),
        ("YEAR,MO,DY", "%Y,%m,%d", DAYS),
        ("YYYY,MM,DD,hh,mm", "%Y,%m,%d,%H,%M", HOURS),
        ("year,doy", "%Y,%j", DAYS),
        ("year,week", "%G,%V", [datetime(2020, 11, 2) + timedelta(weeks=i) for i in range(30)]),
        ("date", "%Y%j", DAYS),
        ("date", "%Y%m%d%H", HOURS),
        ("date,hour", "%Y-%m-%d,%H", HOURS),
        ("week", "%G-W%V", [datetime(2020, 11, 2) + timedelta(weeks=i) for i in range(30)]),
    ],
)
def test_fields_give_the_same_times_as_dates(header, form, moments):
    x = noise(30)
    found = paths(
        f"{header},x\n" + "".join(f"{moment:{form}},{value}\n" for moment, value in zip(moments, x, strict=True))
    )
    clean = paths({"date": moments, "x": x})
    assert (found.states, found.summary.time_origin) == (["x"], clean.summary.time_origin)
    assert np.array_equal(everything(found).time, everything(clean).time)


def test_quarters():
    table = as_table({"year": [2020, 2020, 2021], "quarter": ["Q3", "Q4", "Q1"]})
    assert cells(table)["datetime"] == [datetime(2020, 7, 1), datetime(2020, 10, 1), datetime(2021, 1, 1)]


def test_fields_that_are_no_dates_are_not_joined():
    assert list(cells(as_table({"year": [2020, 2021], "month": [12, 13]}))) == ["year", "month"]
