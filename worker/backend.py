"""What the API and the workers all stand on."""

from dataclasses import dataclass
from typing import Protocol

from driftfit.worker.records.database import Database
from driftfit.worker.scratch import Scratch
from driftfit.worker.settings import Settings, SetupError
from driftfit.worker.storage import Storage, open_storage


class Dispatcher(Protocol):
    """Tells runners of queued rows. It may lose a message: the sweeper repeats it."""

    def publish(self, ids: list[str], parts: bool = False) -> None:
        """Never raises. Parts wait behind jobs."""

    def backlog(self) -> int:
        """How many messages wait. Raises if the broker is not answering."""


@dataclass(frozen=True)
class Backend:
    settings: Settings
    database: Database
    storage: Storage
    scratch: Scratch

    @classmethod
    def open(cls, settings: Settings) -> "Backend":
        try:
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            scratch = Scratch(settings.data_dir)
        except OSError as error:
            raise SetupError(f"The data folder cannot be used: {error}. Name another with --data-dir.") from None
        database = Database(settings)
        database.migrate()
        return cls(settings, database, open_storage(settings), scratch)

    def close(self) -> None:
        self.database.close()
        self.scratch.close()
