"""Carries out an order: the fit, the files, the output and the exit code."""

import errno
import io
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from driftfit.core.errors import InputError
from driftfit.core.wording.numbers import printable
from driftfit.service.console.failures import ExitCode, ServiceError
from driftfit.service.console.order import STANDARD_STREAM, Order, Outcome
from driftfit.service.console.printing import result_text


def run(order: Order) -> ExitCode:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _interrupted_by_termination():
            _deliver(order, _fit(order))
    except InputError as error:
        return _fail(ExitCode.BAD_INPUT, f"{error}{order.hint(str(error))}")
    except ServiceError as error:
        return _fail(ExitCode.SERVICE, str(error))
    except KeyboardInterrupt as interruption:
        return _fail(ExitCode.INTERRUPTED, f"Interrupted. {interruption}".strip())
    except MemoryError:
        return _fail(ExitCode.FAILED, "The fit ran out of memory. Use fewer columns or candidates.")
    except BrokenPipeError:
        # Python would try again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitCode.CLOSED_PIPE
    except OSError as error:
        is_path = error.errno in (errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.EACCES, errno.ENAMETOOLONG)
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        return _fail(ExitCode.BAD_INPUT if is_path else ExitCode.FAILED, message)
    return ExitCode.FITTED


def _fit(order: Order) -> Outcome:
    request = order.request()
    order.check_outputs()
    with tempfile.TemporaryDirectory(prefix="driftfit-") as folder:
        scratch = Path(folder)
        file, events = _on_disk(order.file, scratch / "input"), _on_disk(order.events, scratch / "input-events")
        order = replace(order, file=file, events=events)
        with _progress_bar() as progress:
            if order.url:
                from driftfit.service.console.remote import fit_there

                return fit_there(order, request, progress)
            from driftfit.service.console.local import fit_here

            return fit_here(order, request, scratch, progress)


def _deliver(order: Order, outcome: Outcome) -> None:
    """Files first, so that a reader who stops reading does not cost them."""
    files = {order.report: outcome.report or ""} if order.report else {}
    if order.csv:
        from driftfit.service.reports import coefficients_csv

        files[order.csv] = coefficients_csv(outcome.result)
    piped = files.pop(STANDARD_STREAM, outcome.result.model_dump_json() + "\n" if order.as_json else None)
    for path, text in files.items():
        path.write_bytes(text.encode())
    if outcome.job:
        print(f"driftfit: The service keeps this job, and its data, at {outcome.job}", file=sys.stderr)
    if piped is not None:
        sys.stdout.buffer.write(piped.encode())
    else:
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        print(result_text(outcome.result, width, styled=bool(width) and not os.environ.get("NO_COLOR")))
    sys.stdout.flush()


def _on_disk(source: Path | None, copy: Path) -> Path | None:
    """A pipe can be read only once, and a file is read several times."""
    if source is None:
        return None
    with nullcontext(sys.stdin.buffer) if source == STANDARD_STREAM else source.open("rb") as stream:
        if source != STANDARD_STREAM and source.is_file():
            return source
        with copy.open("wb") as target:
            shutil.copyfileobj(stream, target)
    return copy


@contextmanager
def _progress_bar() -> Iterator[Callable[[float, str], None]]:
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda done, stage: bar.update(task, completed=min(done, 0.99), description=printable(stage))


@contextmanager
def _interrupted_by_termination() -> Iterator[None]:
    """`kill` and `timeout` then tidy up as Ctrl-C does: scratch files go, and a job is cancelled."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _fail(code: ExitCode, message: str) -> ExitCode:
    print(f"driftfit: {printable(message)}", file=sys.stderr)
    return code
