"""The parent's end of a child process. Messages are JSON, and one order is open at a time."""

import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import psutil

from driftfit import core
from driftfit.worker.logs import event
from driftfit.worker.problems import Problem, Refusal
from driftfit.worker.scratch import Scratch
from driftfit.worker.settings import Settings

Message = dict[str, Any]

_TICK = 0.1
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"), "1")
"""The last bits of a BLAS result depend on its number of threads. The jobs' own threads share out the work instead."""


class Crash(Exception):
    """The process ended by itself, or by another's hand. The message completes "it crashed…"."""


class Child:
    """A fresh interpreter running `module`. It is not forked: forks hang after polars and abort after numba."""

    def __init__(self, module: str, settings: Settings, scratch: Scratch) -> None:
        self._settings = settings
        self._folder = scratch.new_folder()
        self._channel, theirs = Pipe()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("DRIFTFIT_")}
        if not os.access(environment.get("NUMBA_CACHE_DIR") or Path(core.__file__).parent, os.W_OK):
            environment["NUMBA_CACHE_DIR"] = str(settings.data_dir.absolute() / "cache")
        environment |= _ONE_THREAD | {"POLARS_MAX_THREADS": str(settings.cores)}
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=environment | {"TMPDIR": str(self._folder), "POLARS_TEMP_DIR": str(self._folder)},
            )
        self._usage = psutil.Process(self._process.pid)
        self._busy = False
        self.send(settings.model_dump(mode="json", exclude={"api_keys", "database_url", "broker_url"}))

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def idle(self) -> bool:
        """Alive, and with no order open."""
        return not self._busy and self._process.poll() is None

    @property
    def memory(self) -> int:
        """Resident bytes, less mapped files, which the system can take back."""
        with suppress(psutil.Error):
            usage = self._usage.memory_info()
            return int(usage.rss - getattr(usage, "shared", 0))
        return 0

    def send(self, message: Message) -> None:
        """If the process is dead, the next read says so."""
        with suppress(OSError):
            self._channel.send_bytes(json.dumps(message).encode())

    def wait_until_ready(self) -> None:
        self._receive(None)

    def work(self, task: str, **arguments: Any) -> Iterator[Message]:
        """Gives an order and yields what comes back, or an empty message at each tick, until one that has `done`.

        Raises Refusal if the work fails or passes a limit, and Crash. Unless it ran to its end, the child is not idle.
        """
        self._busy = True
        self.send({"task": task, "arguments": arguments})
        deadline = time.monotonic() + self._settings.max_job_seconds
        while self._busy:
            message = self._receive(_TICK)
            self._busy = not ("done" in message or "problem" in message)
            if "traceback" in message:
                event("unexpected error", logging.ERROR, traceback=message["traceback"])
            if "problem" in message:
                raise Refusal.of(Problem(**message["problem"]))
            if self._busy and time.monotonic() > deadline:
                raise self._past("max_job_seconds", "ran out of time")
            if self._busy and self.memory > self._settings.max_job_memory_bytes:
                raise self._past("max_job_memory_bytes", "ran out of memory")
            yield message

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.kill()
        self._channel.close()
        if self._process.stdin:
            self._process.stdin.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _past(self, limit: str, cause: str) -> Refusal:
        self.kill()
        return Refusal(422, "limit", f"The work {cause}; {self._settings.limit(limit)}. Ask for less, or raise it.")

    def _receive(self, timeout: float | None) -> Message:
        try:
            message: Message = json.loads(self._channel.recv_bytes()) if self._channel.poll(timeout) else {}
        except (EOFError, OSError):
            self.kill()
            code = self._process.returncode
            raise Crash(f"by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"with code {code}") from None
        return message
