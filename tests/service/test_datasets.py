import gzip
import io
import json
import socket

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.jobs import as_csv, as_parquet, driven_pair, problem, upload
from tests.processes import eventually

FRAME = driven_pair(50)


def as_npy(frame):
    buffer = io.BytesIO()
    np.save(buffer, frame.to_numpy())
    return buffer.getvalue()


def stored_files(server):
    return {
        path
        for folder in ("storage/datasets", "scratch")
        for path in (server.data_dir / folder).rglob("*")
        if path.is_file()
    }


@pytest.mark.parametrize(
    "content_type", ["application/x-www-form-urlencoded", "application/json", "multipart/form-data"]
)
@pytest.mark.parametrize(
    "encode",
    [
        as_csv,
        as_parquet,
        as_npy,
        lambda frame: json.dumps(frame.to_dict(as_series=False)).encode(),
        lambda frame: gzip.compress(as_csv(frame)),
    ],
)
def test_a_raw_body_is_read_whatever_type_it_claims(http, encode, content_type):
    reply = http.post("/v1/datasets", content=encode(FRAME), headers={"Content-Type": content_type})
    assert reply.status_code == 201, reply.text
    assert (reply.json()["rows"], len(reply.json()["columns"])) == (50, 3)
    assert http.get(reply.headers["location"]).json() == reply.json()


def test_a_table_comes_back_as_it_was_sent(http):
    sent = http.post("/v1/datasets", files={"file": ('a"b.csv', as_csv(FRAME))}).json()
    assert [(column["name"], column["type"], column["missing"]) for column in sent["columns"]] == [
        (name, "number", 0) for name in "txy"
    ]
    csv = http.get(f"/v1/datasets/{sent['id']}/data")
    assert csv.headers["content-disposition"] == f'attachment; filename="{sent["id"]}.csv"'
    assert_frame_equal(pl.read_csv(csv.content), FRAME, check_exact=True)
    assert_frame_equal(pl.read_parquet(http.get(f"/v1/datasets/{sent['id']}/data?format=parquet").content), FRAME)


def test_a_download_holds_no_spreadsheet_formula(http):
    dataset = upload(http, as_parquet(pl.DataFrame({"=1+1": [-1.0, 2.0], "note": ["@SUM(A1)", "=2+2"]})))
    table = pl.read_csv(http.get(f"/v1/datasets/{dataset}/data").content)
    assert not any(text.startswith(("=", "@")) for text in [*table.columns, *table["note"]])
    assert table.to_series().to_list() == [-1.0, 2.0]


def test_read_options_come_as_parameters_or_as_a_field(http):
    text = b"x,y\n1,-999\n2,5\n3,-888\n"
    by_query = http.post("/v1/datasets?missing=-999&missing=-888", content=text)
    by_field = http.post("/v1/datasets", files={"file": text}, data={"read": '{"missing": ["-999", "-888"]}'})
    assert [reply.json()["columns"][1]["missing"] for reply in (by_query, by_field)] == [2, 2]
    assert "delimeter" in problem(http.post("/v1/datasets?delimeter=;", content=text), 422)


def test_a_deleted_dataset_is_gone_from_the_disk(server, http):
    before = stored_files(server)
    dataset = upload(http, as_csv(FRAME))
    assert http.get("/v1/datasets?limit=1").json()["items"][0]["id"] == dataset
    assert http.delete(f"/v1/datasets/{dataset}").status_code == 204
    assert dataset in problem(http.get(f"/v1/datasets/{dataset}"), 404)
    assert stored_files(server) == before


@pytest.mark.parametrize("content", [b"", b"PAR1" + bytes(100) + b"PAR1", as_parquet(FRAME)[:-20], b"\x1f\x8b\x08junk"])
def test_a_damaged_file_is_refused_and_leaves_nothing(server, http, content):
    before = stored_files(server)
    problem(http.post("/v1/datasets", content=content), 422)
    assert stored_files(server) == before


def test_a_file_that_curl_has_joined_into_one_line_is_refused(http):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = http.post("/v1/datasets", content=as_csv(FRAME).replace(b"\n", b""), headers=headers)
    assert "--data-binary" in problem(reply, 422)


def test_a_faulty_form_says_what_to_send(http):
    assert "`file`" in problem(http.post("/v1/datasets", files={"data": b"x\n1\n"}), 422)
    assert "`file`" in problem(http.post("/v1/datasets", files={"read": b"{}"}), 422)
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    assert "malformed" in problem(http.post("/v1/datasets", content=b"x,y\n1,2\n", headers=form), 400)
    cut = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nx\n1\n2\n'
    assert "breaks off" in problem(http.post("/v1/datasets", content=cut, headers=form), 400)


def test_an_upload_that_breaks_off_leaves_nothing(server, http):
    before, listed = stored_files(server), http.get("/v1/datasets").json()
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        head = "POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nX-Request-ID: cut\r\nContent-Length: 9000000\r\n\r\n"
        connection.sendall(head.encode() + b"x\n" + b"1\n" * 1_000_000)
        eventually(lambda: stored_files(server) - before)
    eventually(lambda: server.events("request", request_id="cut", status=400))
    assert (stored_files(server), http.get("/v1/datasets").json()) == (before, listed)


def test_uploads_outlive_a_killed_reader(server, http):
    for helper in server.children("helper"):
        helper.kill()
    assert upload(http, as_csv(FRAME))
