"""Failures as RFC 9457 problems: the same for a refused request and a failed job."""

import errno
from http import HTTPStatus

from obstore.exceptions import BaseError as BucketError

from driftfit.core.errors import InputError, LimitError
from driftfit.core.result.base import Answer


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
        case LimitError():
            return Refusal(422, "limit", str(error))
        case InputError():
            return Refusal(422, "invalid-input", str(error))
        case MemoryError():
            return Refusal(422, "limit", "The work ran out of memory. Use fewer columns, candidates or steps.")
        case OSError() if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or "No space left" in str(error):
            return disk_full()
        case BucketError():
            return unavailable("storage")
    return Refusal(500, "internal", "An unexpected error occurred. The service's log has the details, under this id.")


def disk_full() -> Refusal:
    return Refusal(507, "disk-full", "The service's disk is full, and nothing was stored. Free some space and retry.")


def unavailable(part: str) -> Refusal:
    return Refusal(503, "unavailable", f"The service's {part} is not answering. Retry shortly.", {"Retry-After": "2"})
