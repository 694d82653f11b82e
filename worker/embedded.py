"""Without a broker, threads of the API process call the runner."""

import sys
import threading
from collections.abc import Callable

from driftfit.worker.backend import Backend
from driftfit.worker.logs import log
from driftfit.worker.runner import Runner

_POLL_SECONDS = 1.0
"""Rows can also be queued by another process on the same database, which cannot wake these threads."""


class Slots:
    """A dispatcher whose messages are only wake-up calls: each thread takes the next row itself."""

    def __init__(self, backend: Backend, ended: Callable[[str], None]) -> None:
        self.runner = Runner(backend, self, ended)
        self._count = backend.settings.processes
        self._calls = 0
        self._called = threading.Condition()

    def start(self) -> None:
        for _ in range(self._count):
            threading.Thread(target=self._work, daemon=True).start()

    def publish(self, ids: list[str], parts: bool = False) -> None:
        with self._called:
            self._calls += 1
            self._called.notify(len(ids))

    def backlog(self) -> int:
        """No queued row is ever without a message."""
        return sys.maxsize

    def _work(self) -> None:
        while not self.runner.draining:
            calls = self._calls
            try:
                if self.runner.run():
                    continue
            except Exception:
                log.exception("a slot failed")
            with self._called:
                if calls == self._calls:
                    self._called.wait(_POLL_SECONDS)
