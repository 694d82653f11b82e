import numpy as np
import pandas as pd
import pytest

from driftfit.core.result.fit import Fit
from driftfit.core.spec.data import Selection
from driftfit.core.tables import as_table, observations_of
from driftfit.core.tables.origins import time_shift
from tests.core.forecasts.support import fitted, forecast, relaxing, says

# Weekdays up to Thursday 26 December, without three holidays.
DAYS = pd.bdate_range("2024-01-02", "2024-12-26").drop(["2024-07-04", "2024-11-28", "2024-12-25"])
RECORD = pd.DataFrame({"date": DAYS, "x": relaxing(len(DAYS))})
BUSINESS = {"calendar": "business_days"}


def fit_of(record=RECORD, **data):
    return fitted({name: record[name].to_numpy() for name in record}, data=data)


def weekdays(first, count):
    return list(pd.bdate_range(first, periods=count).strftime("%Y-%m-%d"))


@pytest.mark.parametrize("unit", ["day", "week", "year"])
def test_business_days_go_on_as_weekdays(unit):
    result = forecast(fit_of(**BUSINESS, time_unit=unit), paths=5)
    assert result.dates == weekdays("2024-12-26", 51)
    assert says(result, "Holidays to come are not known")


def test_the_dates_start_where_the_fitted_rows_end():
    assert forecast(fit_of(**BUSINESS, end="2024-11-28"), paths=5).dates == weekdays("2024-11-27", 51)
    panel = pd.concat([RECORD.assign(run="a"), RECORD[:100].assign(run="b")])
    assert forecast(fit_of(panel, **BUSINESS, group="run"), paths=5).dates == weekdays(DAYS[99], 51)
    backward = forecast(fit_of(**BUSINESS, reverse_time=True), horizon=2, paths=5)
    assert backward.dates == ["2024-01-02", "2024-01-01", "2023-12-29"]


def test_other_steps_than_a_day_fall_on_weekdays():
    fit = fit_of(**BUSINESS)
    assert forecast(fit, horizon=10, dt=5, paths=5).dates == ["2024-12-26", "2025-01-02", "2025-01-09"]
    assert forecast(fit, horizon=1.5, dt=0.5, paths=5).dates == ["2024-12-26", *["2024-12-27"] * 2, "2024-12-30"]


def test_a_fit_stored_without_its_last_date_still_forecasts():
    fit = fit_of(**BUSINESS)
    stored = Fit.model_validate_json(fit.model_dump_json(exclude={"result": {"data": {"last_date", "last_time"}}}))
    result = forecast(stored, paths=5)
    assert result.dates is None and says(result, "Fit again")
    assert result.columns == forecast(fit, paths=5).columns


def test_trading_days_without_a_calendar_go_on_through_the_weekend():
    result = forecast(fit_of(), horizon=4, paths=5)
    assert result.dates == list(pd.date_range("2024-12-26", periods=5).strftime("%Y-%m-%d"))
    assert result.time == [(pd.Timestamp(date) - DAYS[0]).days for date in result.dates]
    assert says(result, "`calendar: business_days`")


HOLIDAY = DAYS.get_loc("2024-07-05")


@pytest.mark.parametrize(
    ("stop", "start", "end"),
    [(100, 100, None), (HOLIDAY, HOLIDAY, None), (60, 80, None), (80, 70, None), (200, 50, 200)],
    ids=["next day", "after a holiday", "after a gap", "overlapping", "same end"],
)
def test_a_later_table_gets_the_times_that_it_has_in_one_table_with_the_fitted_rows(stop, start, end):
    selection = Selection(**BUSINESS, time_unit="year")
    parts = RECORD[:stop], RECORD[start:end]
    first, later, both = (
        observations_of(as_table(each), selection) for each in (*parts, pd.concat(parts).drop_duplicates())
    )
    times = later.read(0, later.rows).time + time_shift(first.summary, later.summary, selection)
    assert np.allclose(times, both.read(0, both.rows).time[-later.rows :])


def test_a_table_that_starts_deep_inside_the_fitted_one_is_refused():
    selection = Selection(**BUSINESS)
    first, later = (observations_of(as_table(each), selection).summary for each in (RECORD[:200], RECORD[50:]))
    with pytest.raises(ValueError, match="Send the fitted rows too"):
        time_shift(first, later, selection)
