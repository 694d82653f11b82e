"""Children that are warm before they are lent, and replaced when they are spent."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from driftfit.worker.logs import event
from driftfit.worker.processes.child import Child, Crash
from driftfit.worker.scratch import Scratch
from driftfit.worker.settings import Settings

_BLOATED = 2**30
"""Allocators keep what a large job freed. Past this many bytes, a new process is the way to return it."""


class PoolClosed(Exception):
    pass


class Pool:
    """Keeps `least` children, and grows to `most` while borrowers wait."""

    def __init__(self, module: str, settings: Settings, scratch: Scratch, least: int, most: int) -> None:
        self._start_child = partial(Child, module, settings, scratch)
        self._least, self._most = least, most
        self._changed = threading.Condition()
        self._all: set[Child] = set()
        self._idle: list[Child] = []
        self._size = self._lent = self._waiting = 0
        self._closed = threading.Event()
        self.warm = threading.Event()
        """Set once the first `least` children have all been ready."""

    def tend(self) -> None:
        """Starts what is missing. The first child starts alone, so that the others find its compiled code cached."""
        with self._changed:
            for child in [child for child in self._idle if not child.idle]:
                self._idle.remove(child)
                self._retire(child)
            wanted = min(max(self._least, self._lent + self._waiting), self._most)
            if not (self.warm.is_set() or self._idle or self._lent):
                wanted = 1
            while self._size < wanted and not self._closed.is_set():
                self._size += 1
                threading.Thread(target=self._add, daemon=True).start()

    @contextmanager
    def lend(self) -> Iterator[Child]:
        with self._changed:
            self._waiting += 1
            self.tend()
            while not self._idle and not self._closed.is_set():
                self._changed.wait()
                self.tend()
            self._waiting -= 1
            if self._closed.is_set():
                raise PoolClosed
            child = self._idle.pop()
            self._lent += 1
        try:
            yield child
        finally:
            reusable = child.idle and child.memory < _BLOATED
            if not reusable:
                child.kill()
            with self._changed:
                self._lent -= 1
                if reusable:
                    self._idle.append(child)
                else:
                    self._retire(child)
                self._changed.notify_all()
                self.tend()

    def discard_idle(self) -> None:
        """A child that has just been killed still looks idle, so only a new one is sure to be sound."""
        with self._changed:
            while self._idle:
                self._retire(self._idle.pop())
            self.tend()

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            for child in self._all:
                child.kill()
            self._changed.notify_all()

    def _retire(self, child: Child) -> None:
        self._all.discard(child)
        self._size -= 1
        child.close()

    def _add(self) -> None:
        child = None
        try:
            child = self._start_child()
            with self._changed:
                self._all.add(child)
                if self._closed.is_set():
                    child.kill()
            child.wait_until_ready()
        except (Crash, OSError) as error:
            if not self._closed.wait(1):
                event(f"a child process failed to start: {error}", logging.ERROR)
        with self._changed:
            if child is None:
                self._size -= 1
            elif not child.idle:
                self._retire(child)
            else:
                self._idle.append(child)
                if len(self._idle) + self._lent >= self._least:
                    self.warm.set()
            self._changed.notify_all()
            self.tend()
