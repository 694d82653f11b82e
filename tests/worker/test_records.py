"""The rules of the rows, on both databases."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import delete, select, text, update

from driftfit.worker import layout
from driftfit.worker.backend import Backend
from driftfit.worker.problems import Refusal
from driftfit.worker.records.catalog import Catalog
from driftfit.worker.records.leases import MOST_CRASHES, MOST_LOSSES, Leases
from driftfit.worker.records.new import NewDataset, NewJob
from driftfit.worker.records.tables import datasets, garbage, jobs, metadata, pieces
from driftfit.worker.runner import Runner
from driftfit.worker.settings import Settings, SetupError
from driftfit.worker.sweeper import Sweeper
from tests.processes import Postgres


class Outbox:
    def __init__(self):
        self.ids = []

    def publish(self, ids, parts=False):
        self.ids += ids

    def backlog(self):
        return len(self.ids)


class World:
    def __init__(self, backend):
        self.backend, self.database, self.outbox = backend, backend.database, Outbox()
        self.catalog = Catalog(backend.database, backend.settings, "owner")
        self.leases = Leases(backend.database, backend.settings)
        self.sweeper = Sweeper(backend, self.outbox, None)

    def job(self, **fields):
        return self.catalog.submit(NewJob("fit", "request", **fields), "{}")[0].id

    def dataset(self, extends=None):
        dataset = self.catalog.reserve_dataset()
        self.backend.storage.put(layout.table_key(dataset), b"table")
        return self.catalog.add_dataset(NewDataset(dataset, 1 + bool(extends), "{}", previous=extends), extends).id

    def set_all(self, table, **values):
        with self.database.writing() as connection:
            connection.execute(update(table).values(**values))

    def stored(self):
        return {path.read_bytes() for path in (self.backend.settings.data_dir / "storage").rglob("*") if path.is_file()}


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def database_url(request, tmp_path_factory):
    if request.param == "sqlite":
        yield None
        return
    with Postgres(tmp_path_factory.mktemp("postgres")) as postgres:
        yield postgres.url


@pytest.fixture
def world(database_url, tmp_path):
    settings = Settings(data_dir=tmp_path, database_url=database_url, retention_days=1, lease_seconds=600)
    with closing(Backend.open(settings)) as backend:
        with backend.database.writing() as connection:
            for table in metadata.sorted_tables:
                connection.execute(delete(table))
        yield World(backend)


def together(*actions):
    with ThreadPoolExecutor(len(actions)) as threads:
        return list(threads.map(lambda action: action(), actions))


def test_the_migrations_make_the_tables_that_the_code_uses(world):
    with world.database.writing() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_database_of_a_later_version_is_left_alone(world):
    def set_version(old, new):
        with world.database.writing() as connection:
            connection.execute(
                text(f"UPDATE alembic_version SET version_num = replace(version_num || '', '{old}', '{new}')")
            )

    set_version("2", "later")
    with pytest.raises(SetupError, match="later version"):
        world.database.migrate()
    set_version("later", "2")


def test_of_many_claims_one_wins(world):
    job = world.job()
    assert sum(claim is not None for claim in together(*[lambda: world.leases.claim(job)] * 8)) == 1


def test_concurrent_duplicates_make_one_row(world):
    assert len(set(together(*[lambda: world.job(idempotency_key="key", fingerprint="same")] * 8))) == 1


def test_a_job_never_loses_its_dataset_to_a_concurrent_delete(world):
    def tried(action):
        with suppress(Refusal):
            return action()

    for dataset in [world.dataset() for _ in range(20)]:
        job, deleted = together(
            lambda dataset=dataset: tried(lambda: world.job(dataset=dataset)),
            lambda dataset=dataset: tried(lambda: world.catalog.delete_dataset(dataset)),
        )
        assert (job is None) != (deleted is None)


def test_shared_rows_are_freed_once_whatever_is_added_and_deleted_together(world):
    def extended(dataset):
        with suppress(Refusal):
            return world.dataset(dataset)

    for first in [world.dataset() for _ in range(5)]:
        later = [world.dataset(first) for _ in range(3)]
        late, freed = together(partial(extended, first), partial(world.catalog.delete_dataset, first))
        assert freed == []
        assert world.catalog.whereabouts(world.catalog.dataset(later[0]))["last_rows"] == {first: 1, later[0]: 2}
        later += filter(None, [late])
        freed = together(*(partial(world.catalog.delete_dataset, each) for each in later))
        assert sorted(chain(*freed)) == sorted(map(layout.dataset_prefix, [first, *later]))
    assert world.database.rows(select(pieces)) == []


def test_a_runner_that_lost_its_lease_can_change_nothing(world):
    job = world.job()
    stale = world.leases.claim(job)
    world.set_all(jobs, lease_until=0)
    world.sweeper.requeue_expired()
    world.sweeper.requeue_expired()
    assert world.outbox.ids == [job]
    fresh = world.leases.claim(job)
    for claim in (stale, fresh):
        world.backend.storage.put(layout.result_key(job, claim.attempt), b"attempt %d" % claim.attempt)
    assert not world.leases.renew(stale)
    assert not world.leases.retry(stale, "crashed")
    assert not world.leases.finish(stale, None)
    assert world.leases.finish(fresh, None)
    assert world.leases.finish(fresh, None), "a finish whose confirmation was lost is repeated"
    world.set_all(garbage, due=0)
    world.sweeper.collect_garbage()
    assert world.stored() == {b"attempt 2"}


def test_a_lease_that_expired_only_while_the_database_was_away_is_kept(world):
    claim = world.leases.claim(world.job())
    world.set_all(jobs, lease_until=0)
    world.sweeper.requeue_expired()
    assert world.leases.renew(claim)
    world.sweeper.requeue_expired()
    assert world.leases.finish(claim, None)


@pytest.mark.parametrize(
    ("last", "cause"), [("crashed", "crashed its process 3 times"), ("lost", "lost its worker 10")]
)
def test_crashes_are_counted_apart_from_lost_workers(world, last, cause):
    job = world.job()
    for why in ["released"] * 3 + ["crashed"] * (MOST_CRASHES - 1) + ["lost"] * (MOST_LOSSES - 1) + [last]:
        claim = world.leases.claim(job)
        world.set_all(jobs, lease_until=0)
        world.leases.retry(claim, why)
    assert world.catalog.job(job).status == "failed"
    assert cause in world.catalog.job(job).error


def test_only_lost_messages_are_sent_again(world):
    first, second, third = (world.job() for _ in range(3))
    world.set_all(jobs, created_at=0)
    world.outbox.ids = [third]
    world.sweeper.republish()
    world.sweeper.republish()
    assert world.outbox.ids == [third, first, second]


def test_parts_wait_behind_jobs_and_end_with_their_parent(world):
    parent = world.leases.claim(world.job())
    parts = world.leases.add_parts(parent, range(1, 4))
    small = world.job()
    assert world.leases.next_queued() == small
    running = world.leases.claim(parts[0])
    assert world.leases.withdraw_part(parent, range(1, 4)) == 2
    assert world.leases.claim(parts[1]) is None
    assert [job.id for job in world.catalog.page(jobs, 10, None)] == [small, parent.id]
    world.catalog.cancel(parent.id)
    assert not world.leases.renew(running)
    assert world.leases.claim(parts[2]) is None


def test_cores_past_the_slots_take_parts_and_no_further_job(world):
    settings = world.backend.settings.model_copy(update={"cores": 6})
    runner = Runner(replace(world.backend, settings=settings), world.outbox)
    queued = [world.job() for _ in range(5)]
    claims = [runner._claim(None) for _ in range(5)]
    assert [claim and claim.id for claim in claims] == [*queued[:4], None]
    (part,) = world.leases.add_parts(claims[0], range(1))
    assert runner._claim(None).id == part
    assert runner._workers_for("batch") == 6


def test_one_part_makes_way_for_each_job_that_has_waited(world):
    parent = world.leases.claim(world.job())
    older, younger = map(world.leases.claim, world.leases.add_parts(parent, range(1, 3)))
    world.job()
    assert not world.leases.is_in_the_way(younger)
    world.set_all(jobs, created_at=0)
    assert [world.leases.is_in_the_way(part) for part in (older, younger)] == [False, True]
    assert world.leases.retry(younger, "released")
    assert not world.leases.is_in_the_way(older)


def test_an_upload_that_never_got_its_row_is_swept_and_nothing_else(world):
    world.dataset()
    world.backend.storage.put(layout.table_key(layout.new_id()), b"another database's")
    world.backend.storage.put(layout.table_key(world.catalog.reserve_dataset()), b"abandoned")
    world.sweeper.collect_garbage()
    assert b"abandoned" in world.stored()
    world.set_all(garbage, due=0)
    world.sweeper.collect_garbage()
    assert world.stored() == {b"table", b"another database's"}


def test_retention_removes_what_is_old_and_not_in_use(world):
    needed, _ = world.dataset(), world.dataset()
    world.catalog.cancel(world.job())
    world.set_all(datasets, created_at=time.time() - 90_000)
    world.set_all(jobs, finished_at=time.time() - 90_000)
    waiting, recent = world.job(dataset=needed), world.dataset()
    assert Settings().retention_days is None
    world.sweeper.apply_retention()
    assert {row.id for row in world.database.rows(select(datasets))} == {needed, recent}
    assert [row.id for row in world.database.rows(select(jobs))] == [waiting]
