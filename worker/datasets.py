"""Tables on their way into and out of storage. Only child processes import this."""

import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from driftfit.core.result.data import Description
from driftfit.core.tables import Table, open_table
from driftfit.worker import layout
from driftfit.worker.records.new import NewDataset
from driftfit.worker.storage import Storage


def store_table(storage: Storage, dataset: str, write: Callable[[Path], Description]) -> dict[str, Any]:
    """Stores the file that `write` makes, and returns the fields of its row."""
    with tempfile.TemporaryDirectory() as folder:
        description = write(Path(folder, "table"))
        storage.move_in(layout.table_key(dataset), Path(folder, "table"))
    return asdict(NewDataset(dataset, description.rows, description.model_dump_json()))


def stored_table(storage: Storage, dataset: str, description: str) -> Table:
    return open_table(storage.location(layout.table_key(dataset)), Description.model_validate_json(description))
