"""The ways in which the command ends."""

from enum import IntEnum


class ExitCode(IntEnum):
    """The last two are what a shell reports for Ctrl-C and for a closed pipe."""

    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    SERVICE = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141


class ServiceError(Exception):
    """The service could not be reached, or refused or lost the job for a reason other than its input."""
