"""What goes with the end of an attempt or a job, inside the transaction that ends it."""

from bisect import bisect_left
from collections.abc import Iterable

from sqlalchemy import Connection, delete

from driftfit.worker import layout
from driftfit.worker.records.database import Record, upsert
from driftfit.worker.records.tables import PART, Now, garbage, jobs, tallies

DURATION_BUCKETS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0, 10_000.0)


def discard(connection: Connection, prefixes: Iterable[str], delay: float) -> None:
    """Has the sweeper remove these from storage, after a delay in which whoever is writing there will stop."""
    for prefix in prefixes:
        upsert(connection, garbage, {"prefix": prefix, "due": Now() + delay}, due=Now() + delay)


def close_attempt(connection: Connection, job: Record, outcome: str, delay: float) -> None:
    """Stops the attempt's parts, discards what it leaves behind, and counts its outcome."""
    if job.kind != PART and job.attempt:
        had_parts = connection.execute(delete(jobs).where(jobs.c.parent == job.id)).rowcount
        if outcome != "succeeded":
            discard(connection, layout.attempt_prefixes(job.kind, job.id, job.attempt), delay)
        elif had_parts:
            discard(connection, [layout.parts_prefix(job.id, job.attempt)], delay)
    seconds = max(job.finished_at - job.started_at, 0.0) if job.finished_at and job.started_at else 0.0
    key = {"kind": job.kind, "outcome": outcome, "bucket": bisect_left(DURATION_BUCKETS, seconds)}
    values = {**key, "jobs": 1, "seconds": seconds}
    upsert(connection, tallies, values, jobs=tallies.c.jobs + 1, seconds=tallies.c.seconds + seconds)
