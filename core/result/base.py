"""What all answers share."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue


class Answer(BaseModel):
    """Frozen. A number that is not finite becomes null in JSON."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="null", use_attribute_docstrings=True)


class Check(Answer):
    """One diagnostic: a verdict, what it means in plain words, and the figures behind it."""

    status: Literal["ok", "warning", "unknown"]
    message: str
    values: dict[str, JsonValue] = {}


def listing(names: Sequence[str], most: int = 6) -> str:
    """Names for a message, cut short where they are many."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


class Quantity(Answer):
    """An estimate with its interval."""

    estimate: float
    std_error: float | None = None
    ci: list[float] | None = None
    """The lower and upper limits; null where the data cannot support them."""
    reason: str | None = None
    """Why `ci` is null, and what would help."""
