"""Connections to SQLite or PostgreSQL, with the same guarantees from both."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, Executable, Row, Table, create_engine, event, make_url, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from driftfit.worker.settings import Settings, SetupError

Record = Row[*tuple[Any, ...]]

OUTAGES = (OperationalError, InterfaceError, PoolTimeout)
"""Errors that pass when the database is back."""

_MIGRATION_LOCK = 0x64726966
_POSTGRESQL = {
    "connect_timeout": 5,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 10,
    # A frozen worker must not hold a row against the sweeper.
    "options": "-c idle_in_transaction_session_timeout=20s",
}


class Database:
    def __init__(self, settings: Settings) -> None:
        try:
            url = make_url(settings.database_url or "sqlite://")
        except (ArgumentError, ValueError):
            raise SetupError("DRIFTFIT_DATABASE_URL is not a URL. Percent-encode any symbols in it.") from None
        self._sqlite = url.get_backend_name() == "sqlite"
        if self._sqlite:
            url = url.set(database=url.database or str(settings.data_dir / "driftfit.sqlite"))
        elif url.get_backend_name() in ("postgresql", "postgres"):
            url = url.set(drivername="postgresql+psycopg")
        else:
            raise SetupError("DRIFTFIT_DATABASE_URL must start with postgresql:// or sqlite://.")
        self._engine = create_engine(
            url,
            pool_size=5,
            max_overflow=10,
            pool_pre_ping=not self._sqlite,
            hide_parameters=True,
            connect_args={"timeout": 30, "isolation_level": None}
            if self._sqlite
            else {name: value for name, value in _POSTGRESQL.items() if name not in url.query},
        )
        # SQLite's own waiting for a writer is by sleeping; a lock hands over at once.
        self._turn: AbstractContextManager[object] = threading.Lock() if self._sqlite else nullcontext()
        if self._sqlite:
            event.listen(self._engine, "connect", lambda connection, _: connection.execute("PRAGMA journal_mode=WAL"))

    def rows(self, query: Executable, **parameters: object) -> list[Record]:
        with self._engine.connect() as connection:
            return list(connection.execute(query, parameters))

    def row(self, query: Executable) -> Record | None:
        return next(iter(self.rows(query)), None)

    @contextmanager
    def writing(self, durable: bool = True) -> Iterator[Connection]:
        """One transaction. In SQLite it excludes all other writers, which stands in for row locks.

        One that is not `durable` skips SQLite's wait for the disk. Only a power cut can undo it, and that also ends
        every process that knew of it, so it suits a change whose loss makes a job run again.
        """
        with self._turn, self._engine.begin() as connection:
            if self._sqlite:
                connection.exec_driver_sql(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def migrate(self) -> None:
        """Brings the tables up to date. Processes that start together take turns."""
        config = Config()
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        try:
            with self.writing() as connection:
                if not self._sqlite:
                    connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except CommandError:
            raise SetupError("The database was written by a later version of driftfit. Upgrade this one.") from None
        except DBAPIError as error:
            raise SetupError(f"The database cannot be opened: {error.orig}") from None

    def close(self) -> None:
        self._engine.dispose()


def upsert(connection: Connection, table: Table, values: Mapping[str, Any], **changes: Any) -> None:
    """Inserts a row or, if its primary key is taken, makes these changes to the row that has it."""
    insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table).values(**values)
    connection.execute(insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes))
