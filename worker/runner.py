"""Claims a job, has a warm process compute it, and renews the lease meanwhile. The same with and without Celery."""

import logging
import math
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from driftfit.worker import layout
from driftfit.worker.backend import Backend, Dispatcher
from driftfit.worker.logs import event, logging_ids
from driftfit.worker.problems import Problem, Refusal
from driftfit.worker.processes.child import Child, Crash, Message
from driftfit.worker.processes.pool import Pool, PoolClosed
from driftfit.worker.records.database import OUTAGES, Record
from driftfit.worker.records.leases import Leases
from driftfit.worker.records.new import NewDataset
from driftfit.worker.records.tables import PART

T = TypeVar("T")

_RENEWAL_SECONDS = 0.5
"""Also the longest that a cancelled job runs on."""


class Runner:
    def __init__(self, backend: Backend, dispatcher: Dispatcher, ended: Callable[[str], None] = lambda _: None) -> None:
        """`ended` hears the id of each job that succeeds or fails here."""
        self._settings, self._dispatcher, self._ended = backend.settings, dispatcher, ended
        self._leases = Leases(backend.database, backend.settings)
        settings = backend.settings
        self.pool = Pool("driftfit.worker.compute", settings, backend.scratch, settings.slots, settings.processes)
        self._id = layout.new_id()
        self._running: dict[str, str] = {}
        """The kind of each job or part, by id."""
        self._changed = threading.Condition()
        self._give_up_at = math.inf

    @property
    def draining(self) -> bool:
        return self._give_up_at < math.inf

    @property
    def _is_full(self) -> bool:
        """Whether every slot has a job, so that only a part can start."""
        return sum(kind != PART for kind in [*self._running.values()]) >= self._settings.slots

    def run(self, job: str | None = None) -> bool:
        """Runs this job, or the next in the queue, once a process is warm. False if there was nothing to claim."""
        with suppress(PoolClosed, *OUTAGES):
            # To borrow a process may start one, so first there must be work for it.
            if job or self._leases.next_queued(self._is_full):
                with self.pool.lend() as child:
                    return self._run_on(child, job)
        return False

    def announce(self) -> None:
        self.pool.tend()
        working = self.pool.warm.is_set() and not self.draining
        self._leases.announce(self._id, socket.gethostname(), self._settings.slots if working else 0)

    def drain(self, seconds: float) -> None:
        """Claims no more. Jobs that are still running after this time go back to the queue."""
        self._give_up_at = min(self._give_up_at, time.monotonic() + seconds)

    def close(self) -> None:
        """Waits for the drain to end."""
        with self._changed:
            self._changed.wait_for(lambda: not self._running, self._settings.drain_seconds + 10)
        self.pool.close()
        with suppress(*OUTAGES):
            self.announce()

    def _run_on(self, child: Child, job: str | None) -> bool:
        if claim := self._claim(job):
            try:
                with logging_ids(job_id=claim.parent or claim.id, request_id=claim.request_id):
                    self._attend(child, claim)
            finally:
                with self._changed:
                    self._running.pop(claim.id, None)
                    self._changed.notify_all()
        return claim is not None

    def _claim(self, job: str | None) -> Record | None:
        with self._changed:
            while not self.draining and (candidate := job or self._leases.next_queued(self._is_full)):
                if claim := self._leases.claim(candidate):
                    self._running[claim.id] = claim.kind
                    return claim
                if job:
                    break
        return None

    def _attend(self, child: Child, claim: Record) -> None:
        part = layout.part_number(claim.id) if claim.parent else None
        event("job started", kind=claim.kind, part=part, attempt=claim.attempt, pid=child.pid, cores=self._share())
        started = time.monotonic()
        try:
            outcome = self._compute(child, claim)
        except Refusal as refusal:
            outcome = self._finish(claim, refusal.problem)
        except Crash as crash:
            event(f"the job's process crashed {crash}", logging.WARNING)
            outcome = self._requeue(claim, str(crash))
        event("job ended", kind=claim.kind, part=part, outcome=outcome, seconds=round(time.monotonic() - started, 3))

    def _compute(self, child: Child, claim: Record) -> str:
        order = self._persist(lambda: self._leases.order(claim))
        if order is None:
            return "stopped"
        workers = 1 if claim.parent else self._persist(lambda: self._workers_for(claim.kind))
        progress: Message = {}
        renewed = time.monotonic()
        for message in child.work("compute", order=order, workers=workers):
            if "done" in message:
                return self._finish(claim, None, [NewDataset(**dataset) for dataset in message["done"]])
            if "progress" in message:
                progress = message
            elif message:
                child.send(self._persist(lambda: self._answer(claim, message)))  # noqa: B023
            release = time.monotonic() > self._give_up_at
            if time.monotonic() > renewed + min(_RENEWAL_SECONDS, self._settings.lease_seconds / 4):
                renewed = time.monotonic()
                # While the database is away the work goes on: nobody else can claim the job either.
                with suppress(*OUTAGES):
                    if not self._leases.renew(claim, **progress):
                        break
                    release |= claim.kind == PART and not self._is_full and self._leases.is_in_the_way(claim)
            if release:
                child.kill()
                return self._requeue(claim, None)
        child.kill()
        return "stopped"

    def _answer(self, claim: Record, message: Message) -> Message:
        """This side of `cores.Cores` and `parts.Parts`."""
        if "share" in message:
            return {"share": self._share()}
        if "scatter" in message:
            self._dispatcher.publish(self._leases.add_parts(claim, range(*message["scatter"])), parts=True)
            return {}
        numbers = range(*message["gather"])
        part = self._leases.part(claim, numbers[0])
        if part and part.status in ("succeeded", "failed"):
            return {"ended": True, "error": part.error}
        # A part that is withdrawn, yet asked for, is one whose withdrawal was confirmed to nobody.
        withdrawn = part and part.status == "cancelled"
        return {"take": numbers[0] if withdrawn else self._leases.withdraw_part(claim, numbers)}

    def _finish(self, claim: Record, problem: Problem | None, made: list[NewDataset] | None = None) -> str:
        if not self._persist(lambda: self._leases.finish(claim, problem, made or [])):
            return "stopped"
        self._ended(claim.id)
        return "failed" if problem else "succeeded"

    def _requeue(self, claim: Record, crash: str | None) -> str:
        if self._persist(lambda: self._leases.retry(claim, "crashed" if crash else "released", crash or "")):
            self._dispatcher.publish([claim.id], parts=claim.kind == PART)
        return "crashed" if crash else "released"

    def _share(self) -> int:
        return max(self._settings.cores // max(len(self._running), 1), 1)

    def _workers_for(self, kind: str) -> int:
        """A fit uses all of a machine's cores by itself, so only other machines help it. Many can use any process."""
        has_many_fits = kind in ("study", "batch")
        if self._settings.broker_url is None or not (has_many_fits or kind == "fit"):
            return min(self._settings.processes, self._settings.cores) if has_many_fits else 1
        machines, slots = self._leases.capacity()
        return max(slots if has_many_fits else machines, 1)

    def _persist(self, action: Callable[[], T]) -> T:
        """Outlasts a restart of the database, unless this process is stopping."""
        while True:
            try:
                return action()
            except OUTAGES:
                if time.monotonic() > self._give_up_at:
                    raise
                time.sleep(_RENEWAL_SECONDS)
