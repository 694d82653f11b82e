"""What all answers share."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, JsonValue, PlainSerializer, WithJsonSchema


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


def _open_ends(limits: Any) -> Any:
    ends = (-math.inf, math.inf)
    return [end if each is None else each for each, end in zip(limits, ends, strict=True)] if limits else limits


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


_OrNull = Annotated[float, PlainSerializer(_finite), WithJsonSchema({"anyOf": [{"type": "number"}, {"type": "null"}]})]


class Figure(Quantity):
    """A function of the coefficients. Unlike theirs, its interval can be open on one side."""

    estimate: Annotated[_OrNull, BeforeValidator(lambda value: math.nan if value is None else value)]
    """Null where the best model leaves it undefined."""
    ci: Annotated[list[_OrNull] | None, BeforeValidator(_open_ends)] = None
    """A null limit says that the data set none on that side. The whole is null where they set none on either."""
