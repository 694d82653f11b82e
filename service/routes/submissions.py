"""The routes that start a job. They differ only in the request that they take."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request, Response
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool

from driftfit.core.errors import InputError
from driftfit.core.spec.fit import FitRequest
from driftfit.core.spec.model import Cost
from driftfit.core.spec.score import ScoreRequest
from driftfit.service import admission
from driftfit.service.bodies import Upload, is_form, read_text, read_upload
from driftfit.service.context import V1, TheCatalog, TheService
from driftfit.service.documents import REQUESTS, TAKE_FILES, JobRequest
from driftfit.service.resources import BatchJob, FitJob, ForecastJob, JobSummary, ScoreJob, SimulationJob, StudyJob
from driftfit.service.routes.shared import Wait, awaited, job_reply
from driftfit.service.specification import job_body, problems
from driftfit.worker import layout
from driftfit.worker.problems import Refusal
from driftfit.worker.records.database import OUTAGES, Record
from driftfit.worker.records.new import Kind, NewDataset, NewJob
from driftfit.worker.records.tables import ACTIVE

router = APIRouter(prefix="/v1", dependencies=V1, responses=problems() | problems(400, 404, 409, 413, 429))

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=255,
        description="Any text of yours. The same request with the same key returns the first job, and starts none.",
    ),
]


class Submission:
    def __init__(self, http: Request, service: TheService, catalog: TheCatalog, wait: Wait, key: IdempotencyKey = None):
        self._http, self._service, self._catalog, self._wait, self._key = http, service, catalog, wait, key or None

    async def reply(self, kind: Kind) -> Response:
        service, http = self._service, self._http
        if is_form(http) and kind in TAKE_FILES:
            with service.backend.scratch.folder() as folder:
                job = await self._accept(kind, await read_upload(http, service.settings, folder, "spec"))
        else:
            job = await self._accept(kind, Upload(None, text=await read_text(http, service.settings)))
        http.state.job = job.id
        # The job is accepted by now, so the client must learn its id even if the database has just gone.
        with suppress(*OUTAGES):
            job = await awaited(service, self._catalog, job, self._wait)
        reply = await job_reply(service, self._catalog, job, 200 if self._wait and job.status not in ACTIVE else 202)
        reply.headers["Location"] = f"/v1/jobs/{job.id}"
        return reply

    async def _accept(self, kind: Kind, upload: Upload) -> Record:
        service = self._service
        document, request = await service.parse(upload.text, REQUESTS[kind])
        fingerprint = await run_in_threadpool(_fingerprint, kind, document, upload) if self._key else None
        if first := await run_in_threadpool(self._screen, request, fingerprint, upload.path is not None):
            return first
        dataset = None
        if upload.path and isinstance(request, FitRequest | ScoreRequest):
            options = await run_in_threadpool(admission.read_options, request, self._catalog)
            dataset = await service.ingest(self._catalog, upload, options)
            data = {name: value for name, value in document.get("data", {}).items() if name != "read"}
            document = document | {"data": data | {"dataset": dataset.id}}
        try:
            needs = await run_in_threadpool(self._admit, request, dataset)
            if admission.needs_weighing(request, needs):
                await self._weigh(kind, document, needs, dataset)
            new = NewJob(
                kind, self._http.state.request_id, **asdict(needs), idempotency_key=self._key, fingerprint=fingerprint
            )
            job = await run_in_threadpool(self._store, new, admission.with_seed(document, request), dataset)
        except (Refusal, InputError):
            await self._drop(dataset)
            raise
        if dataset and job.dataset != dataset.id:  # A concurrent duplicate came first.
            await self._drop(dataset)
        return job

    def _admit(self, request: JobRequest, upload: NewDataset | None) -> admission.Needs:
        return admission.admit(request, self._catalog, self._service.settings, upload, self._machines())

    async def _weigh(
        self, kind: Kind, document: dict[str, Any], needs: admission.Needs, upload: NewDataset | None
    ) -> None:
        def sources() -> dict[str, Any]:
            catalog = self._catalog
            table, events = (
                catalog.whereabouts(upload if upload and upload.id == each else catalog.dataset(each)) if each else None
                for each in (needs.dataset, needs.events)
            )
            return {
                "table": table,
                "events": events,
                "origin": needs.origin and (needs.origin, catalog.job(needs.origin).attempt),
            }

        request = (await run_in_threadpool(to_json, document)).decode()
        try:
            cost = await self._service.help("weigh", kind=kind, request=request, **await run_in_threadpool(sources))
        except Refusal:
            await run_in_threadpool(sources)  # Not found, if one was deleted meanwhile.
            raise
        admission.require_affordable(Cost(**cost), self._service.settings, await run_in_threadpool(self._machines))

    def _machines(self) -> int:
        return max(self._service.leases.capacity()[0], 1) if self._service.settings.broker_url else 1

    async def _drop(self, dataset: NewDataset | None) -> None:
        if dataset:
            await self._service.remove(layout.dataset_prefix(dataset.id))

    def _screen(self, request: JobRequest, fingerprint: str | None, uploaded: bool) -> Record | None:
        """The job that this request started before, if any. Otherwise the checks that come before reading a file."""
        if first := self._catalog.replay(self._key, fingerprint):
            return first
        admission.check_request(request, self._service.settings, uploaded)
        self._catalog.require_room()
        return None

    def _store(self, new: NewJob, document: dict[str, Any], upload: NewDataset | None) -> Record:
        job, added = self._catalog.submit(new, to_json(document).decode(), upload)
        if added:
            self._service.dispatcher.publish([job.id])
        return job


def _fingerprint(kind: Kind, document: dict[str, Any], upload: Upload) -> str:
    """Equal for requests that differ only in their spacing or in the order of their fields."""
    # The order of an inline table's columns is part of its meaning.
    table = (document.get("data") or {}).get("table") or {}
    text = json.dumps([kind, document, list(table)], sort_keys=True)
    return hashlib.sha256(text.encode() + upload.digest()).hexdigest()


def _starts(kind: Kind, model: type[JobSummary], tag: str) -> dict[str, Any]:
    location = {"Location": {"description": "The job's address.", "schema": {"type": "string"}}}
    replies = {
        200: {
            "model": model,
            "description": "The job ended within the time given by `Prefer: wait`.",
            "headers": location,
        },
        202: {"model": model, "description": "The job was accepted.", "headers": location},
    }
    return {"status_code": 202, "tags": [tag], "responses": replies, "openapi_extra": job_body(kind)}


TheSubmission = Annotated[Submission, Depends()]


@router.post("/fits", **_starts("fit", FitJob, "fits"))
async def create_fit(submission: TheSubmission) -> Response:
    """Finds the terms that drive a system, with estimates and intervals.

    Send a JSON request, or a form with the data as `file` and, if the defaults won't do, the request as `spec`.
    """
    return await submission.reply("fit")


@router.post("/simulations", **_starts("simulation", SimulationJob, "simulations"))
async def create_simulation(submission: TheSubmission) -> Response:
    """Simulates a process, and stores its paths as a new dataset."""
    return await submission.reply("simulation")


@router.post("/studies", **_starts("study", StudyJob, "studies"))
async def create_study(submission: TheSubmission) -> Response:
    """Compares estimators on many simulated records, or finds how long a record a fitted system needs."""
    return await submission.reply("study")


@router.post("/forecasts", **_starts("forecast", ForecastJob, "forecasts"))
async def create_forecast(submission: TheSubmission) -> Response:
    """Runs a finished fit forward, giving paths and quantile bands."""
    return await submission.reply("forecast")


@router.post("/scores", **_starts("score", ScoreJob, "scores"))
async def create_score(submission: TheSubmission) -> Response:
    """Tries a finished fit on other rows, or its own: the log-likelihood, and a dataset of residuals and states.

    Send a JSON request, or a form with the rows as `file` and the request as `spec`.
    """
    return await submission.reply("score")


@router.post("/batches", **_starts("batch", BatchJob, "batches"))
async def create_batch(submission: TheSubmission) -> Response:
    """Repeats a fit for `each` column, group or window, and gives one table. With windows it can be a back-test.

    Send a JSON request, or a form with the data as `file` and the request as `spec`.
    """
    return await submission.reply("batch")
