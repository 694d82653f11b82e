"""`Runtime.core`, in a compute process. A job's share of the cores changes as other jobs come and go."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_ASK_AGAIN_SECONDS = 0.1


class Cores:
    """Lets as many threads compute at once as `share` says. The first never waits, so no job holds up another."""

    def __init__(self, share: Callable[[], int]) -> None:
        self._share = share
        self._busy = 0
        self._changed = threading.Condition()

    @contextmanager
    def hold(self) -> Iterator[None]:
        with self._changed:
            while self._busy and self._busy >= self._share():
                self._changed.wait(_ASK_AGAIN_SECONDS)
            self._busy += 1
        try:
            yield
        finally:
            with self._changed:
                self._busy -= 1
                self._changed.notify()
