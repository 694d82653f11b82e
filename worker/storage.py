"""Datasets and results, in a folder or an S3 bucket. An object appears whole or not at all."""

import asyncio
import os
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote, urlsplit

import obstore
from obstore.store import S3Store

from driftfit.worker.settings import Settings, SetupError

PIECE_BYTES = 2**21
_PROBE_SECONDS = 5


def pieces_of(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, PIECE_BYTES), b"")


class Storage(ABC):
    @abstractmethod
    def put(self, key: str, content: bytes) -> None: ...

    @abstractmethod
    def move_in(self, key: str, source: Path) -> None:
        """Stores a local file, which may be gone afterwards."""

    @abstractmethod
    def get(self, key: str) -> bytes:
        """Raises FileNotFoundError if there is no such object."""

    @abstractmethod
    def stream(self, key: str) -> tuple[int, Iterator[bytes]]:
        """The same as its size and its pieces, which may be taken slowly."""

    @abstractmethod
    def location(self, key: str) -> str:
        """A path or URL at which the object can be read in place."""

    @abstractmethod
    def remove(self, prefix: str) -> None:
        """Removes every object below this prefix."""

    @abstractmethod
    def check(self) -> None:
        """Raises, soon, unless an object can be written."""

    def put_all(self, objects: Iterable[tuple[str, bytes]]) -> None:
        """Several at a time, since most of a small write is waiting for the disk or the network."""
        with ThreadPoolExecutor(8) as writers:
            list(writers.map(lambda item: self.put(*item), objects))


class Folder(Storage):
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()

    def put(self, key: str, content: bytes) -> None:
        self._write(key, lambda draft: draft.write_bytes(content))

    def move_in(self, key: str, source: Path) -> None:
        self._write(key, lambda draft: shutil.move(source, draft))

    def get(self, key: str) -> bytes:
        return (self._root / key).read_bytes()

    def stream(self, key: str) -> tuple[int, Iterator[bytes]]:
        path = self._root / key
        return path.stat().st_size, pieces_of(path.open("rb"))

    def location(self, key: str) -> str:
        return str(self._root / key)

    def remove(self, prefix: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self._root / prefix)

    def check(self) -> None:
        self.put("probe", b"ok")

    def _write(self, key: str, fill: Callable[[Path], object]) -> None:
        path = self._root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}")
        try:
            fill(draft)
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


class Bucket(Storage):
    """Its endpoint and credentials come from the usual `AWS_*` variables."""

    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        self._store = S3Store.from_url(url)
        self._impatient = S3Store.from_url(url, retry_config={"max_retries": 0})

    def put(self, key: str, content: bytes) -> None:
        obstore.put(self._store, key, content)

    def move_in(self, key: str, source: Path) -> None:
        # S3 takes at most 10,000 pieces.
        obstore.put(self._store, key, source, chunk_size=max(8 * 2**20, source.stat().st_size // 9000))

    def get(self, key: str) -> bytes:
        return bytes(obstore.get(self._store, key).bytes())

    def stream(self, key: str) -> tuple[int, Iterator[bytes]]:
        # A request for each piece, since one for the whole would time out on a slow reader.
        size = obstore.head(self._store, key)["size"]
        spans = pairwise([*range(0, size, PIECE_BYTES), size])
        return size, (bytes(obstore.get_range(self._store, key, start=start, end=end)) for start, end in spans)

    def location(self, key: str) -> str:
        return f"{self._url}/{key}"

    def remove(self, prefix: str) -> None:
        for batch in obstore.list(self._store, prefix):
            obstore.delete(self._store, [item["path"] for item in batch])

    def check(self) -> None:
        # The client's own timeout is no use: to give one of its options drops those from the environment.
        async def probe() -> None:
            async with asyncio.timeout(_PROBE_SECONDS):
                await obstore.put_async(self._impatient, "probe", b"ok")

        asyncio.run(probe())


def open_storage(settings: Settings) -> Storage:
    if settings.storage_url is None:
        return Folder(settings.data_dir / "storage")
    url = urlsplit(settings.storage_url)
    if url.scheme == "s3":
        return Bucket(settings.storage_url)
    if url.scheme in ("", "file"):
        return Folder(Path(unquote(url.path) if url.scheme else settings.storage_url))
    raise SetupError("DRIFTFIT_STORAGE_URL must be a folder, a file:// URL or s3://BUCKET/PREFIX.")
