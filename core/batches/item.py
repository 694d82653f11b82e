"""One fit of a batch, with its own rows, so that another process can do it without opening the table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from pydantic import BaseModel, TypeAdapter

from driftfit.core.arrays import Arrays, Indices
from driftfit.core.result.batch import Row
from driftfit.core.spec.data import Selection


class Order(BaseModel):
    label: Row
    """The first fields of its row."""
    selection: Selection
    held_out: tuple[float | str, float | str] | None = None
    """The `start` and `end` of the rows to score."""
    error: str | None = None
    """Why it cannot be fitted, where that is known already."""


_ORDERS = TypeAdapter(list[Order])


@dataclass(frozen=True)
class Item:
    order: Order
    frame: pl.DataFrame
    source: Indices | None = None
    """Where each row is in the whole table, counted from 0, if not in the same place."""
    events: pl.DataFrame | None = None

    def failing(self, error: str) -> "Item":
        return replace(self, order=self.order.model_copy(update={"error": error}))


def packed(items: Sequence[Item]) -> Arrays:
    arrays: Arrays = {"orders": np.frombuffer(_ORDERS.dump_json([item.order for item in items]), np.uint8)}
    for number, item in enumerate(items):
        for name, frame in (("frame", item.frame), ("events", item.events)):
            if frame is not None:
                arrays[f"{name}{number}"] = np.frombuffer(frame.write_ipc_stream(None).getbuffer(), np.uint8)
        if item.source is not None:
            arrays[f"source{number}"] = item.source
    return arrays


def unpacked(arrays: Arrays) -> Iterator[Item]:
    def frame(name: str) -> pl.DataFrame:
        return pl.read_ipc_stream(arrays[name].tobytes())

    for number, order in enumerate(_ORDERS.validate_json(arrays["orders"].tobytes())):
        events = frame(f"events{number}") if f"events{number}" in arrays else None
        yield Item(order, frame(f"frame{number}"), arrays.get(f"source{number}"), events)
