"""See `core.wording.numbers`."""

from driftfit.core.wording.numbers import counted, number, percent, printable, shortened

__all__ = ["counted", "number", "percent", "printable", "shortened"]
