"""A dataset with rows added is compared with the whole file, uploaded at once."""

import json
from datetime import date, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from driftfit.core.errors import LimitError
from driftfit.core.spec.data import ReadOptions
from driftfit.core.tables import TableLimits, convert_file
from driftfit.core.tables.additions import PACKED_PIECES, StoredTable, add_rows
from driftfit.core.tables.store import Piece
from tests.jobs import as_csv, as_parquet, driven_pair, problem, run, upload

DAYS = [date(2024, 1, 10) + timedelta(days) for days in range(27)]
"""The last few could be read with the month first."""

FILES = {
    "day first, decimal commas": (
        "Datum;x",
        [f"{day:%d.%m.%Y};{day.day},{100 + day.day if day.month > 1 else 5}" for day in DAYS],
        {},
    ),
    "month first": ("date,x", [f"{day:%m/%d/%y},{day.day}" for day in DAYS], {}),
    "own pattern": ("date,x", [f"{day:%Y|%j},{day.day}.5" for day in DAYS], {"date_format": "%Y|%j", "delimiter": ","}),
    "digits": ("date,x", [f"{day:%Y%m%d},{day.day}.5" for day in DAYS], {}),
    "time zone": ("time,x", [f"{day} 09:30,{day.day}" for day in DAYS], {"time_zone": "America/New_York"}),
    "repeated hour": (
        "time,x",
        [f"2024-10-27 0{at},1" for at in ("1:30", "2:00", "2:30", "2:00", "2:30")],
        {"time_zone": "Europe/Paris"},
    ),
    "date and clock": ("date,clock,x", [f"{day},09:30:00,1.5" for day in DAYS], {"time_zone": "Europe/Paris"}),
    "calendar fields": ("year,month,day,x", [f"{day.year},{day.month},{day.day},1.5" for day in DAYS], {}),
    "midnight": ("when,hour,x", [f"{day} {(27 - n) // 3:02}:00,{n % 3},1" for n, day in enumerate(DAYS)], {}),
    "labels": ("t,label,code", [f"{n},{'ab'[n % 2] if n < 25 else '007'},0{n}" for n in range(27)], {"text": "code"}),
    "units": ("t,mass", [f"{n},{n}.5 kg" for n in range(27)], {}),
    "holes": (
        "t,x,y",
        [f"{n},{-999 if n % 13 == 0 else n**2},{'inf' if n > 24 else -n}" for n in range(27)],
        {"missing": "-999"},
    ),
    "late columns": ("t,x,y,z", [f"{n},1,{'2.5,2024-03-14' if n > 25 else ','}" for n in range(27)], {}),
    "broken step": ("t,x", [f"{n if n < 26 else 40},{n % 4}" for n in range(27)], {}),
    "no header": (None, [f"{n} {n % 4}.5" for n in range(27)], {}),
}


def text(header, lines):
    return "".join(f"{line}\n" for line in [header, *lines] if line is not None).encode()


def added(http, dataset, content, **options):
    reply = http.post(f"/v1/datasets/{dataset}/rows", content=content, params=options)
    assert reply.status_code == 201, reply.text
    assert reply.headers["location"] == f"/v1/datasets/{reply.json()['id']}"
    return reply.json()["id"]


def cells(http, dataset):
    return pl.read_parquet(http.get(f"/v1/datasets/{dataset}/data?format=parquet").content)


def described(http, dataset):
    found = http.get(f"/v1/datasets/{dataset}").json()
    return {name: found[name] for name in ("rows", "columns", "reading")}


@pytest.mark.parametrize(("header", "lines", "options"), FILES.values(), ids=FILES)
def test_single_rows_are_read_as_the_first_file_was(http, header, lines, options):
    whole, dataset = (
        http.post("/v1/datasets", content=text(header, some), params=options).json()["id"]
        for some in (lines, lines[:-2])
    )
    for line in lines[-2:]:
        dataset = added(http, dataset, text(header, [line]))
    assert described(http, dataset) == described(http, whole)
    assert_frame_equal(cells(http, dataset), cells(http, whole), check_exact=True)


def test_rows_may_come_in_another_format_and_order_of_columns(http):
    dataset = upload(http, b"day;x\n30/01/2024;1,5\n31/01/2024;2,5\n")
    dataset = added(http, dataset, json.dumps({"x": 3.5, "day": "2024-02-01"}).encode())
    dataset = added(http, dataset, as_parquet(pl.DataFrame({"x": [4], "day": [date(2024, 2, 2)]})))
    dataset = added(http, dataset, b"x,day\n5.125,02/03/2024\n", date_order="mdy")
    dataset = http.post(f"/v1/datasets/{dataset}/rows", files={"file": b"x;day\n;04/02/2024\n"}).json()["id"]
    table = cells(http, dataset)
    assert table["x"].to_list() == [1.5, 2.5, 3.5, 4, 5.125, None]
    assert table["day"].dt.date().to_list() == [date(2024, 1, 30) + timedelta(days) for days in range(6)]


def test_lines_that_the_first_file_had_to_skip_cost_no_new_row(http):
    dataset = upload(http, b"t,x\ns,m\n1,5\n2,6\n3,8\ntotal,19\n")
    assert cells(http, added(http, dataset, b"t,x\n4,1\n5,2\n"))["x"].to_list() == [5, 6, 8, 1, 2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"day,y\n2024-02-01,1\n", "lack 'x', and have 'y'"),
        (b"2024-02-01,1\n", "no header"),
        (b"day,x\n2024-02-01,high\n", "'x' holds numbers, but data row 1 has 'high'"),
        (b"day,x\nsoon,1\n", "'day' holds dates"),
        (as_parquet(pl.DataFrame({"day": [3.5], "x": [1]})), "'day' holds dates"),
        (as_parquet(pl.DataFrame({"day": [date(2024, 2, 1)], "x": [date(2024, 2, 1)]})), "'x' holds numbers"),
        (b"day,x\n", "no rows"),
        (b"PAR1" + bytes(100) + b"PAR1", "damaged"),
    ],
)
def test_rows_that_do_not_match_are_refused_and_leave_nothing(server, http, content, cause):
    dataset = upload(http, b"day,x\n2024-01-30,1\n2024-01-31,2\n")
    before = {*(server.data_dir / "storage/datasets").iterdir()}
    assert cause in problem(http.post(f"/v1/datasets/{dataset}/rows", content=content), 422)
    assert {*(server.data_dir / "storage/datasets").iterdir()} == before


def test_a_chain_is_fitted_as_the_whole_and_frees_its_storage_with_its_last_dataset(server, http, dataset, fit):
    table, folder, nights = driven_pair(), server.data_dir / "storage/datasets", PACKED_PIECES + 2
    before, chain = {*folder.iterdir()}, [upload(http, as_csv(table[:-nights]))]
    for row in range(-nights, 0):
        chain.append(added(http, chain[-1], as_csv(table[row])))
    assert max((folder / each / "table").stat().st_size for each in chain[1:]) < 3000
    assert cells(http, chain[5]).equals(table[: 5 - nights])
    for each in chain[:-1]:
        assert http.delete(f"/v1/datasets/{each}").status_code == 204
    problem(http.post(f"/v1/datasets/{chain[0]}/rows", content=as_csv(table[0])), 404)
    assert len({*folder.iterdir()} - before) == 4
    assert described(http, chain[-1]) == described(http, dataset)
    assert run(http, "fits", {"data": {"dataset": chain[-1]}}) == http.get(f"/v1/jobs/{fit}").json()["result"]
    http.delete(f"/v1/datasets/{chain[-1]}")
    assert {*folder.iterdir()} == before


def test_the_limits_are_on_the_whole(tmp_path):
    (file := tmp_path / "file").write_bytes(as_csv(driven_pair(10)))
    table = StoredTable([Piece(tmp_path / "first", 10)], convert_file(file, tmp_path / "first"), ReadOptions())
    assert add_rows(table, file, tmp_path / "second", ReadOptions(), TableLimits(max_cells=60))[0].rows == 20
    with pytest.raises(LimitError, match="60 cells; the limit is 59"):
        add_rows(table, file, tmp_path / "third", ReadOptions(), TableLimits(max_cells=59))
