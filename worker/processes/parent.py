"""The child's end: it takes orders until its parent is gone."""

import fcntl
import json
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from driftfit.worker.logs import configure_logs
from driftfit.worker.problems import Refusal, as_refusal
from driftfit.worker.processes.child import Message
from driftfit.worker.settings import Settings


class Parent:
    def __init__(self) -> None:
        _die_with_parent()
        # Signals to the whole group are the parent's to act on, and the system should kill us before it.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        self._channel = Connection(int(sys.argv[1]))
        self._sending, self._asking = threading.Lock(), threading.Lock()
        self.settings = Settings(**self._receive())
        configure_logs([])

    def tell(self, **message: Any) -> None:
        with self._sending:
            self._channel.send_bytes(json.dumps(message).encode())

    def ask(self, **message: Any) -> Message:
        with self._asking:
            self.tell(**message)
            return self._receive()

    def serve(self, tasks: Mapping[str, Callable[..., object]]) -> None:
        self.tell(ready=True)
        while True:
            order = self._receive()
            try:
                self.tell(done=tasks[order["task"]](**order["arguments"]))
            except BaseException as error:  # A panic in a Rust library is no Exception.
                problem = as_refusal(error).problem
                unexpected = problem.status >= 500 and not isinstance(error, Refusal)
                self.tell(problem=problem.model_dump(), **({"traceback": traceback.format_exc()} if unexpected else {}))

    def _receive(self) -> Message:
        try:
            message: Message = json.loads(self._channel.recv_bytes())
        except (EOFError, OSError):
            os._exit(0)
        return message


def _die_with_parent() -> None:
    """Nothing is ever written to standard input: it closes when the parent ends, however that happens."""
    # On Linux that raises SIGIO, which is fatal even inside a call that holds the interpreter lock.
    with suppress(OSError):
        fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
