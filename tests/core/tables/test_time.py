from datetime import date, datetime, timedelta

import numpy as np
import pytest

from driftfit.core.errors import InputError
from driftfit.core.spec.data import ReadOptions, Selection
from driftfit.core.tables import as_table, observations_of
from driftfit.core.tables.reading import text
from tests.core.tables.support import cells, everything, noise, paths, read

DAYS = [datetime(2024, 1, 25) + timedelta(i) for i in range(20)]
MOMENTS = [datetime(2024, 1, 25, 22, 30) + timedelta(minutes=45 * i) for i in range(20)]
MONTHS = [datetime(2023 + i // 12, i % 12 + 1, 1) for i in range(20)]


def dated(stamps, name="when"):
    return f"{name};x\n" + "".join(f"{stamp};{x:.4f}\n" for stamp, x in zip(stamps, noise(len(stamps)), strict=True))


@pytest.mark.parametrize(
    ("moments", "pattern"),
    [(DAYS, p) for p in ("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%y")]
    + [(DAYS, p) for p in ("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %B %Y", "%d%b%Y", "%Y年%m月%d日")]
    + [(MOMENTS, p) for p in ("%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S.%fZ", "%m/%d/%Y %I:%M:%S %p", "%Y%m%d%H%M%S")]
    + [(MOMENTS, p) for p in ("%d.%m.%Y, %H:%M:%S,000", "%Y-%m-%d %H:%M:%S UTC", "%d %b %Y %H:%M")]
    + [(MONTHS, p) for p in ("%Y-%m", "%b %Y", "%b-%y", "%m/%Y", "%YM%m", "%Y%m")],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_common_spellings_of_dates(moments, pattern):
    assert cells(read(dated([moment.strftime(pattern) for moment in moments])))["when"] == moments


def test_quarters_and_a_pattern_of_the_users():
    assert cells(read(dated(["2023Q4", "2024Q1"])))["when"] == [datetime(2023, 10, 1), datetime(2024, 1, 1)]
    assert cells(read(dated([day.strftime("%Y+%j") for day in DAYS]), date_format="%Y+%j"))["when"] == DAYS


def test_zones_become_utc():
    stamps = ["2024-03-31 01:30+01:00", "2024-03-31 03:30+0200", "2024-03-30T22:30:00 EDT", "2024-03-31T03:30Z"]
    assert cells(read(dated(stamps)))["when"] == [datetime(2024, 3, 31, hour, 30) for hour in range(4)]


def test_a_stated_zone_undoes_daylight_saving():
    content = dated([f"2024-10-27 0{hour}:30:00" for hour in (1, 2, 2, 3, 4)])
    with pytest.raises(InputError, match="occurs twice"):
        paths(content)
    assert everything(
        observations_of(read(content, time_zone="Europe/Paris"), Selection()).complete()
    ).time.tolist() == [
        0,
        1,
        2,
        3,
        4,
    ]


def test_when_both_orders_fit_the_user_is_asked():
    stamps = [f"01/{month:02}/2024" for month in range(1, 13)]
    with pytest.raises(InputError, match="`date_order`"):
        read(dated(stamps))
    assert cells(read(dated(stamps), date_order="dmy"))["when"][1] == datetime(2024, 2, 1)
    assert cells(as_table({"when": stamps}, ReadOptions(date_order="mdy")))["when"][1] == datetime(2024, 1, 2)
    with pytest.raises(InputError, match="`date_order`"):
        read(dated([day.strftime("%y-%m-%d") for day in DAYS]))


def test_the_order_is_decided_by_the_whole_column(monkeypatch):
    monkeypatch.setattr(text, "FIRST_BLOCK", 100)
    monkeypatch.setattr(text, "BLOCK", 100)
    days = [datetime(2024, 1, 1) + timedelta(hours=6 * i) for i in range(52)]
    assert cells(read(dated([day.strftime("%m/%d/%Y %H:%M") for day in days])))["when"] == days


def test_a_bad_date_is_reported_and_unread_dates_are_not_ignored():
    with pytest.raises(InputError, match="row 3 has '2024-02-30'"):
        paths(dated(["2024-02-27", "2024-02-28", "2024-02-30", "2024-03-01", "2024-03-02"]))
    with pytest.raises(InputError, match="`date_format`"):
        paths(dated([f"{day} janvier de 2024" for day in range(1, 9)], name="date"))


@pytest.mark.parametrize("header", ["date time x", "timestamp x"])
def test_a_date_and_a_time_of_day_are_joined(header):
    content = header + "\n" + "".join(f"{m:%Y-%m-%d %H:%M} {x}\n" for m, x in zip(MOMENTS, noise(20), strict=True))
    found = paths(content)
    assert (found.states, found.step, found.regular, found.summary.time_unit) == (["x"], 45, True, "minute")


def test_times_of_day_run_past_midnight():
    found = paths(dated([f"{moment:%H:%M:%S}" for moment in MOMENTS]))
    assert everything(found).time.tolist() == [45 * i for i in range(20)]


def test_the_unit_is_stated_and_can_be_chosen():
    data = {"day": [day.date() for day in DAYS], "x": noise(20)}
    summary = paths(data).summary
    assert (summary.time_unit, summary.step, summary.time_origin) == ("day", 1, "2024-01-25")
    assert paths(data, time_unit="hour").step == 24
    assert paths(data, time_unit="year").step == pytest.approx(1 / 365.25)


def test_calendar_months_are_regular_on_request():
    data = {"month": [month - timedelta(1) for month in MONTHS], "x": noise(20)}
    assert not paths(data).regular
    found = paths(data, calendar="months")
    assert (found.regular, found.step, found.summary.time_unit) == (True, 1 / 12, "year")
    with pytest.raises(InputError, match="same step"):
        paths({"day": DAYS, "x": noise(20)}, calendar="months")


def test_business_days_skip_weekends_and_holidays_but_not_long_gaps():
    days = np.busday_offset("2024-12-02", np.arange(60), holidays=["2024-12-25", "2025-01-01"])
    found = paths({"day": days, "x": noise(60)}, calendar="business_days", time_unit="year")
    assert (found.regular, found.step) == (True, 1 / 252)
    holed = paths({"day": np.delete(days, range(30, 45)), "x": noise(45)}, calendar="business_days")
    assert everything(holed).time.tolist() == [*range(30), *range(45, 60)]


def test_a_window_selects_rows():
    data = {"day": DAYS, "x": noise(20)}
    found = paths(data, start="2024-01-28", end="2024-01")
    assert everything(found).source_row.tolist() == [4, 5, 6, 7]
    assert found.summary.rows_outside_window == 16
    assert everything(paths({"x": noise(20)}, dt=0.1, start=0.3, end=0.6)).source_row.tolist() == [4, 5, 6, 7]
    with pytest.raises(InputError, match="ISO date"):
        paths(data, start="01/02/2024")


def test_an_age_is_asked_about_and_can_be_reversed():
    data = {"Age (kyr)": [1.0, 2.5, 3.0, 7.0, 8.0], "x": [5.0, 3, 4, 1, 2]}
    with pytest.raises(InputError, match="`reverse_time`"):
        paths(data)
    rows = everything(paths(data, reverse_time=True))
    assert (rows.time.tolist(), rows.values[0].tolist()) == ([-8, -7, -3, -2.5, -1], [2, 1, 4, 3, 5])


def test_with_dt_the_dates_still_order_the_rows():
    days = [date(2024, 1, day) for day in (9, 8, 5, 4, 3)]
    rows = everything(paths({"date": days, "x": [5.0, 3, 4, 1, 2]}, dt=0.5))
    assert (rows.time.tolist(), rows.values[0].tolist()) == ([0, 0.5, 1, 1.5, 2], [2, 1, 4, 3, 5])


@pytest.mark.parametrize(
    ("time", "step"),
    [
        (np.arange(5000) * 0.1, 0.1),
        (np.full(5000, 0.1).cumsum(), 0.1),
        ((np.arange(5000) * 0.1).astype(np.float32), 0.1),
        (np.round(np.arange(5000) / 30, 3), 1 / 30),
        (np.round(1964 + np.arange(5000) / 12, 2), 1 / 12),
        (np.array([float(f"{i / 7:g}") for i in range(5000)]), 1 / 7),
        (1.7e9 + np.arange(5000) * 0.01, 0.01),
    ],
)
def test_rounded_times_are_regular(time, step):
    found = paths({"t": time, "x": noise(5000)})
    assert found.regular
    assert np.diff(everything(found).time) == pytest.approx(step, rel=1e-4)


@pytest.mark.parametrize(
    "steps", [[1, 2] * 50, [1] * 99 + [2], [0.1] * 50 + [0.11] * 50, 1 + 0.02 * noise(100)], ids=range(4)
)
def test_steps_that_really_differ_are_kept(steps):
    found = paths({"t": np.cumsum(steps), "x": noise(100)})
    assert not found.regular
    assert everything(found).time == pytest.approx(np.cumsum(steps))


def test_repeated_times():
    data = {"t": [0, 1, 1, 2, 3], "x": [1.0, 2, 4, 3, 5]}
    with pytest.raises(InputError, match=r"Time 1 occurs twice in column 't', in rows 2 and 3.*`repeated_times`"):
        paths(data)
    kept = {how: everything(paths(data, repeated_times=how)).values[0, 1] for how in ("first", "last", "mean")}
    assert kept == {"first": 2, "last": 4, "mean": 3}
    assert paths({**data, "x": [1.0, 2, 2, 3, 5]}).rows == 4
