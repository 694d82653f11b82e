"""Parameters and replies that several routes have."""

from itertools import chain
from typing import Annotated, Any

from fastapi import Depends, Header, Query, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from driftfit.service.context import Service, TheService
from driftfit.service.resources import JobSummary
from driftfit.service.waiting import preferred_wait
from driftfit.worker import layout
from driftfit.worker.records.catalog import Catalog
from driftfit.worker.records.database import Record
from driftfit.worker.records.tables import ACTIVE
from driftfit.worker.storage import PIECE_BYTES

JSON = "application/json"
TABLE_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
Accept = Annotated[str, Header(include_in_schema=False)]

PageSize = Annotated[int, Query(ge=1, le=1000, description="The most items on a page.")]
Cursor = Annotated[
    str | None, Query(pattern=f"^{layout.ID_PATTERN}$", description="The `next_cursor` of the page before.")
]


async def _wait_seconds(
    service: TheService,
    prefer: Annotated[
        str | None,
        Header(
            alias="Prefer",
            description="`wait=N` holds the reply until the job ends, for at most N seconds.",
            openapi_examples={"wait": {"summary": "Wait up to a minute", "value": "wait=60"}},
        ),
    ] = None,
) -> float:
    return min(preferred_wait(prefer), service.settings.max_wait_seconds)


Wait = Annotated[float, Depends(_wait_seconds)]


def split_page(rows: list[Record], limit: int) -> tuple[list[Record], str | None]:
    """Of `limit + 1` rows asked for: the page, and the cursor of the next."""
    return rows[:limit], rows[limit - 1].id if len(rows) > limit else None


def attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def file_reply(description: str, *media_types: str) -> dict[int | str, dict[str, Any]]:
    schemas = {
        kind: {"type": "string"} | ({} if kind.startswith("text/") else {"format": "binary"}) for kind in media_types
    }
    return {200: {"description": description, "content": {kind: {"schema": schemas[kind]} for kind in media_types}}}


async def awaited(service: Service, catalog: Catalog, job: Record, seconds: float) -> Record:
    if not (seconds and job.status in ACTIVE):
        return job
    await service.waiters.wait(job.id, seconds)
    return await run_in_threadpool(catalog.job, job.id)


async def job_reply(service: Service, catalog: Catalog, job: Record, status: int = 200) -> Response:
    before, after = JobSummary.of(job).around_result()
    if job.status != "succeeded":
        return Response(before + b"null" + after, status, media_type=JSON)

    def with_result() -> Response:
        try:
            size, result = service.backend.storage.stream(layout.result_key(job.id, job.attempt))
            pieces = chain([before], result, [after])
            if size <= PIECE_BYTES:
                return Response(b"".join(pieces), status, media_type=JSON)
        except FileNotFoundError:
            catalog.job(job.id)  # Not found, if it was deleted this instant.
            raise
        return StreamingResponse(pieces, status, {"Content-Length": str(len(before) + size + len(after))}, JSON)

    return await run_in_threadpool(with_result)
