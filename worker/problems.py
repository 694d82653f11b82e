"""Failures as RFC 9457 problems: the same for a refused request and a failed job."""

import errno
import os
from http import HTTPStatus

from obstore.exceptions import BaseError as BucketError

from driftfit.core.errors import InputError, LimitError
from driftfit.core.result.base import Answer

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Problem(Answer):
    """An error, in the form of RFC 9457."""

    type: str
    """`urn:driftfit:` and then a word for the kind of error, for programs."""
    title: str
    status: int
    detail: str
    """The cause, the place and the remedy."""


class Refusal(Exception):
    """Carries a problem to whoever answers the user."""

    def __init__(self, status: int, kind: str, detail: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(detail)
        title = HTTPStatus(status).phrase
        self.problem = Problem(type=f"urn:driftfit:{kind}", title=title, status=status, detail=detail)
        self.headers = headers or {}

    @classmethod
    def of(cls, problem: Problem) -> "Refusal":
        return cls(problem.status, problem.type.rpartition(":")[2], problem.detail)


def as_refusal(error: BaseException) -> Refusal:
    """What a user may know of an exception. Of an unexpected one, that is nothing."""
    match error:
        case Refusal():
            return error
        case _ if out_of_room(error):
            return disk_full()
        case LimitError():
            return Refusal(422, "limit", str(error))
        case InputError():
            return Refusal(422, "invalid-input", str(error))
        case MemoryError():
            return Refusal(422, "limit", "The work ran out of memory. Use fewer columns, candidates or steps.")
        case BucketError():
            return unavailable("storage")
    return Refusal(500, "internal", "An unexpected error occurred. The service's log has the details, under this id.")


def out_of_room(error: BaseException | None) -> bool:
    """Libraries wrap the system's error in their own, and those written in Rust keep only its text."""
    if error is None:
        return False
    said = not isinstance(error, InputError) and any(os.strerror(code) in str(error) for code in _NO_ROOM)
    return said or out_of_room(error.__cause__)


def disk_full() -> Refusal:
    return Refusal(507, "disk-full", "The service's disk is full, and nothing was stored. Free some space and retry.")


def unavailable(part: str) -> Refusal:
    return Refusal(503, "unavailable", f"The service's {part} is not answering. Retry shortly.", {"Retry-After": "2"})
