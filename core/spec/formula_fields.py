"""Finds the formulas of the models in a request."""

from collections.abc import Iterator

from pydantic import BaseModel

_FIELDS = ("terms", "shared", "offset", "drift", "diffusion", "observed", "intensity")


def formulas_in(value: object, inside: bool = False) -> Iterator[str]:
    """Those of a request or of any part of one. `inside` says that the value lies in a field of formulas."""
    if isinstance(value, BaseModel):
        for name, field in value:
            yield from formulas_in(field, name in _FIELDS)
    elif inside and isinstance(value, str):
        yield value
    elif inside and isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from formulas_in(item, True)
