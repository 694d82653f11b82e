"""A fit on a running service."""

import io
import os
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx

from driftfit.core.errors import InputError
from driftfit.core.result.fit import FitResult
from driftfit.core.spec.data import ReadOptions
from driftfit.core.spec.fit import FitRequest
from driftfit.core.wording.numbers import printable
from driftfit.service.console.failures import ServiceError
from driftfit.service.console.order import Order, Outcome

if TYPE_CHECKING:
    from driftfit.core.runtime import Progress

KEY_VARIABLE = "DRIFTFIT_API_KEY"
# The service converts a whole upload before it answers, and that can take long.
_TIMEOUT = httpx.Timeout(60, connect=10, read=3600)
_BRIEF_SECONDS = 10
_OUTAGE_SECONDS = 60
_BAD_INPUT = (400, 413, 422)


def fit_there(order: Order, request: FitRequest, progress: "Progress") -> Outcome:
    with _client(order.url or "") as client:
        service = _Service(client, progress)
        # A wrong address or key should show before a long upload, not after it.
        service.call("GET", "v1/jobs", params={"limit": 1}, timeout=_BRIEF_SECONDS)
        job = service.finish(service.start(order, request))
        result, address = FitResult.model_validate(job["result"]), service.address_of(job["id"])
        if order.report is None:
            return Outcome(result, None, address)
        progress(1, "drawing the report")
        return Outcome(result, service.send("GET", f"v1/jobs/{job['id']}/report").text, address)


def _client(url: str) -> httpx.Client:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{KEY_VARIABLE} holds characters that no key has. Copy the key again.")
    with suppress(httpx.InvalidURL, UnicodeError):
        if (address := httpx.URL(url)).scheme in ("http", "https") and address.host:
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            return httpx.Client(base_url=address, headers=headers, timeout=_TIMEOUT)
    raise InputError("--url takes the whole address of a service, such as http://127.0.0.1:8000.")


class _Upload(io.FileIO):
    """A file that tells how much of it has been sent."""

    def __init__(self, path: Path, progress: "Progress") -> None:
        super().__init__(path)
        self._size, self._progress = max(path.stat().st_size, 1), progress

    def read(self, size: int | None = -1, /) -> bytes:
        piece = super().read(size)
        self._progress(self.tell() / self._size, "uploading" if piece else "the service is reading the file")
        return piece


class _Service:
    def __init__(self, client: httpx.Client, progress: "Progress") -> None:
        self._client, self._progress = client, progress
        self._address = str(client.base_url.copy_with(userinfo=b"", query=None)).rstrip("/")

    def address_of(self, job: str) -> str:
        return f"{self._address}/v1/jobs/{printable(job)}"

    def start(self, order: Order, request: FitRequest) -> dict[str, Any]:
        document, uploads = request.model_dump(mode="json", exclude_unset=True), []
        sources = (("data", "dataset", order.file, request.data.read), ("model", "events", order.events, None))
        try:
            for part, field, path, options in sources:
                if path is not None:
                    uploads.append(self._upload(path, options or ReadOptions()))
                    document.setdefault(part, {}).pop("read", None)
                    document[part][field] = uploads[-1]
            return self._submit(document)
        except BaseException:
            for dataset in uploads:
                with suppress(InputError, ServiceError):
                    self.send("DELETE", f"v1/datasets/{dataset}", timeout=_BRIEF_SECONDS)
            raise

    def finish(self, job: dict[str, Any]) -> dict[str, Any]:
        try:
            while job["status"] in ("queued", "running"):
                self._progress(job["progress"], job["stage"] or job["status"])
                job = self._poll(job["id"])
        except KeyboardInterrupt:
            raise self._cancelled(job["id"]) from None
        if job["status"] == "cancelled":
            raise ServiceError(f"The job {job['id']} was cancelled on the service.")
        if job["status"] == "failed":
            raise _failure(job["error"]["status"], job["error"]["detail"])
        return job

    def call(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        return self._document(self.send(method, path, **options))

    def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            reply = self._client.request(method, path, **options)
        except httpx.RequestError as error:
            cause = str(error) or type(error).__name__
            raise ServiceError(f"No answer from {self._address} ({cause}). Check --url, and that it runs.") from None
        if not reply.is_success:
            raise _failure(reply.status_code, self._document(reply)["detail"])
        return reply

    def _document(self, reply: httpx.Response) -> dict[str, Any]:
        with suppress(ValueError):
            document = reply.json()
            if isinstance(document, dict) and document.keys() & ({"id", "items"} if reply.is_success else {"detail"}):
                return document
        status = f"{reply.status_code} {reply.reason_phrase}"
        raise ServiceError(f"{self._address} answered {status}, but not as driftfit does. Check --url.")

    def _upload(self, path: Path, options: ReadOptions) -> str:
        with _Upload(path, self._progress) as file:
            name = "".join(filter(str.isprintable, path.name))
            form = {"read": options.model_dump_json(exclude_unset=True)}
            return str(self.call("POST", "v1/datasets", files={"file": (name, file)}, data=form)["id"])

    def _submit(self, document: dict[str, Any]) -> dict[str, Any]:
        options = {"json": document, "headers": {"Idempotency-Key": uuid.uuid4().hex}}
        try:
            return self.call("POST", "v1/fits", **options)
        except KeyboardInterrupt:
            # The job may have been accepted. Asking again under the same key is the way to learn its id.
            raise self._cancelled(self.call("POST", "v1/fits", timeout=_BRIEF_SECONDS, **options)["id"]) from None

    def _poll(self, job: str) -> dict[str, Any]:
        """Jobs survive a restart of the service, so a short outage is waited out."""
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                return self.call("GET", f"v1/jobs/{job}", headers={"Prefer": "wait=1"}, timeout=_OUTAGE_SECONDS)
            except _Final:
                raise
            except ServiceError as error:
                if time.monotonic() > deadline:
                    raise ServiceError(f"{error} The job may still finish, at {self.address_of(job)}") from None
                time.sleep(1)

    def _cancelled(self, job: str) -> KeyboardInterrupt:
        try:
            status = self.call("POST", f"v1/jobs/{job}/cancel", timeout=_BRIEF_SECONDS)["status"]
        except ServiceError as error:
            return KeyboardInterrupt(f"The job {job} could not be cancelled, and may still run. {error}")
        return KeyboardInterrupt(f"The job {job} is {status}.")


class _Final(ServiceError):
    """Asking again will not help."""


def _failure(status: int, detail: object) -> Exception:
    if status in _BAD_INPUT:
        return InputError(detail)
    if status == httpx.codes.UNAUTHORIZED:
        return _Final(f"The service needs a valid key. Set {KEY_VARIABLE}.")
    return (_Final if status == httpx.codes.NOT_FOUND else ServiceError)(f"The service says: {detail}")
