"""One small table in every format."""

import io
import json
import zipfile

import numpy as np
import polars as pl
import xlsxwriter

from tests.core.tables.support import T, X, Y

COLUMNS = {"t": T, "x": X, "y": Y}
FRAME = pl.DataFrame(COLUMNS)


def saved(write, *arguments, **options):
    buffer = io.BytesIO()
    write(buffer, *arguments, **options)
    return buffer.getvalue()


def workbook(sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yy hh:mm", "in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return buffer.getvalue()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


SAMPLES = {
    "text": saved(FRAME.write_csv),
    "zip": zipped({"data.csv": saved(FRAME.write_csv), "__MACOSX/._data.csv": b"\0"}),
    "excel": workbook({"Data": [FRAME.columns, *FRAME.rows()]}),
    "parquet": saved(FRAME.write_parquet),
    "arrow": saved(FRAME.write_ipc),
    "arrow stream": saved(FRAME.write_ipc_stream),
    "npy": saved(np.save, FRAME.to_numpy(order="c")),
    "npy by columns": saved(np.save, np.asfortranarray(FRAME.to_numpy().astype(">f4"))),
    "npy records": saved(np.save, FRAME.to_numpy(structured=True)),
    "npz": saved(np.savez_compressed, t=T, state=np.array([X, Y]).T, seed=1),
    "json columns": json.dumps(COLUMNS).encode(),
    "json records": json.dumps({"status": "ok", "data": FRAME.to_dicts()}).encode(),
    "json lines": saved(FRAME.write_ndjson),
    "json rows": json.dumps(FRAME.rows()).encode(),
    "json split": json.dumps({"columns": FRAME.columns, "data": FRAME.rows()}).encode(),
    "json by time": json.dumps({str(i): row for i, row in enumerate(FRAME.to_dicts())}).encode(),
    "json wrapped": json.dumps({"units": {"t": "s", "x": "m"}, "hourly": COLUMNS}).encode(),
    "json nested": json.dumps([{"t": t, "at": {"x": x, "y": y}} for t, x, y in FRAME.rows()]).encode(),
    "json times and rows": json.dumps({"t": T, "state": FRAME[:, 1:].rows()}).encode(),
    "json from a solver": json.dumps({"t": T, "y": [X, Y]}).encode(),
    "npz from a solver": saved(np.savez, t=T, y=[X, Y]),
    "json by index": json.dumps({name: dict(enumerate(values)) for name, values in COLUMNS.items()}).encode(),
}
