"""Local room for files in the making. What a killed process leaves there is removed by the next one."""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class Scratch:
    """A folder that this process holds by a lock, which the system releases however the process ends."""

    def __init__(self, data_dir: Path) -> None:
        root = data_dir.absolute() / "scratch"
        root.mkdir(parents=True, exist_ok=True)
        with (root / "lock").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            for folder in root.glob("process-*"):
                with suppress(OSError), (folder / "lock").open("w") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
            self._path = Path(tempfile.mkdtemp(prefix="process-", dir=root))
            self._lock = (self._path / "lock").open("w")
            fcntl.flock(self._lock, fcntl.LOCK_EX)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._path))

    @contextmanager
    def folder(self) -> Iterator[Path]:
        path = self.new_folder()
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def close(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)
        self._lock.close()
