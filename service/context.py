"""The running service, as its routes see it."""

import importlib
import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import anyio
from fastapi import Depends, Request
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool

from driftfit.core.spec.data import ReadOptions
from driftfit.core.spec.validation import SomeSpec
from driftfit.service.bodies import Upload
from driftfit.service.documents import parse_document
from driftfit.service.waiting import Waiters
from driftfit.worker import layout
from driftfit.worker.backend import Backend, Dispatcher
from driftfit.worker.embedded import Slots
from driftfit.worker.problems import Refusal, unavailable
from driftfit.worker.processes.child import Crash
from driftfit.worker.processes.pool import Pool, PoolClosed
from driftfit.worker.records.catalog import Catalog
from driftfit.worker.records.database import Record
from driftfit.worker.records.leases import Leases
from driftfit.worker.records.new import NewDataset
from driftfit.worker.runner import Runner
from driftfit.worker.storage import pieces_of
from driftfit.worker.sweeper import Sweeper

_MOST_HELPERS = 4
_SMALL_JSON_BYTES = 2**18


class Service:
    def __init__(self, backend: Backend) -> None:
        self.backend, self.settings = backend, backend.settings
        self.leases = Leases(backend.database, backend.settings)
        self.waiters = Waiters(backend.database, told=not self.settings.broker_url)
        self.draining = False
        self.runner: Runner | None = None
        self.dispatcher: Dispatcher
        if self.settings.broker_url:
            from driftfit.worker.broker import Broker

            self.dispatcher = Broker(self.settings)
        else:
            self.dispatcher = slots = Slots(backend, self.waiters.tell)
            self.runner = slots.runner
        self._sweeper = Sweeper(backend, self.dispatcher, self.runner)
        self._helpers = Pool("driftfit.service.helper", self.settings, backend.scratch, 1, _MOST_HELPERS)
        # Threads of their own, so that requests that wait for a helper hold up no others.
        self._helper_threads = anyio.CapacityLimiter(_MOST_HELPERS)
        self._loading = threading.Thread(target=importlib.import_module, args=["driftfit.core.formulas"], daemon=True)

    @property
    def warm(self) -> bool:
        pools = [self._helpers, *([self.runner.pool] if self.runner else [])]
        return all(pool.warm.is_set() for pool in pools) and not self._loading.is_alive()

    def start(self) -> None:
        if isinstance(self.dispatcher, Slots):
            self.dispatcher.start()
        self._helpers.tend()
        self._sweeper.start()
        self._loading.start()

    def drain(self, seconds: float) -> None:
        """Returns when the running jobs have ended or are back in the queue. Requests are served meanwhile."""
        self.draining = True
        if self.runner:
            self.runner.drain(seconds)
            self.runner.close()
        self.waiters.closing = True

    def stop(self) -> None:
        self.drain(0)
        self._sweeper.stop()
        self._helpers.close()

    async def help(self, task: str, **arguments: Any) -> Any:
        """Calls a method of `helper.Helper`, in a process that has a job's limits on time and memory."""
        return await anyio.to_thread.run_sync(partial(self._help, task, arguments), limiter=self._helper_threads)

    async def parse(self, text: bytes, model: type[SomeSpec]) -> tuple[dict[str, Any], SomeSpec]:
        """Large text is tried in a helper first: the errors in a faulty one can take a hundred times its size."""
        if len(text) > _SMALL_JSON_BYTES:
            with self.backend.scratch.folder() as folder:
                await run_in_threadpool((folder / "request").write_bytes, text)
                await self.help("validate", source=str(folder / "request"), model=model.__name__)
        return await run_in_threadpool(parse_document, text, model, self.settings)

    async def ingest(
        self, catalog: Catalog, upload: Upload, options: ReadOptions, extends: Record | None = None
    ) -> NewDataset:
        """Converts an upload and stores it, after the rows that it `extends`. The caller adds its row, or drops it."""
        earlier = await run_in_threadpool(catalog.whereabouts, extends) if extends else None
        dataset = await run_in_threadpool(catalog.reserve_dataset)
        written = options.model_dump_json(exclude_unset=True)
        try:
            stored = await self.help(
                "ingest", source=str(upload.path), dataset=dataset, options=written, earlier=earlier
            )
        except Refusal:
            await self.remove(layout.dataset_prefix(dataset))
            raise
        return replace(NewDataset(**stored), name=extends.name if extends else upload.name)

    async def remove(self, *prefixes: str) -> None:
        """Frees storage now. A row in `garbage` has the sweeper do it otherwise."""
        with suppress(Exception):
            for prefix in prefixes:
                await run_in_threadpool(self.backend.storage.remove, prefix)

    async def download(
        self, task: str, media_type: str, headers: dict[str, str], **arguments: Any
    ) -> StreamingResponse:
        """Replies with the file that a helper writes. It has no name by then, so no failure can leave it behind."""
        with self.backend.scratch.folder() as folder:
            path = folder / "download"
            await self.help(task, destination=str(path), **arguments)
            size, file = path.stat().st_size, path.open("rb")
        return StreamingResponse(
            pieces_of(file), media_type=media_type, headers={"Content-Length": str(size), **headers}
        )

    def _help(self, task: str, arguments: dict[str, Any]) -> Any:
        # A second try tells an input that crashes every process from a process that someone killed.
        for _ in range(2):
            try:
                with suppress(Crash), self._helpers.lend() as helper:
                    return next(reply["done"] for reply in helper.work(task, **arguments) if "done" in reply)
            except PoolClosed:
                raise unavailable("helper") from None
            self._helpers.discard_idle()
        detail = "The process that handled this input crashed twice. It is damaged, or too large for the memory."
        raise Refusal(422, "crashed", detail)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]

# It only declares the scheme in the OpenAPI spec: `Guard` has checked the key before any route runs.
KEY = Depends(HTTPBearer(auto_error=False, scheme_name="key", description="Needed when DRIFTFIT_API_KEYS is set."))


async def _catalog(request: Request, service: TheService) -> Catalog:
    return Catalog(service.backend.database, service.settings, request.state.owner)


TheCatalog = Annotated[Catalog, Depends(_catalog)]


async def _refuse_unknown_parameters(request: Request) -> None:
    """FastAPI would ignore them, and a mistyped filter or read option would pass for one that was obeyed."""
    known: list[str] = []
    for parameter in request.scope["route"].dependant.query_params:
        known += getattr(parameter.field_info.annotation, "model_fields", [parameter.alias])
    for name in request.query_params:
        if name not in known:
            remedy = f"It takes {', '.join(known)}." if known else "It takes none; /docs shows its body and headers."
            raise Refusal(422, "invalid-input", f"This route has no query parameter {name[:80]!r}. {remedy}")


V1 = [KEY, Depends(_refuse_unknown_parameters)]
"""What every route on users' data depends on."""
