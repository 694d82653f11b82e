"""How a file was read, and what of it was fitted."""

from driftfit.core.result.base import Answer


class DataSummary(Answer):
    """The rows and columns that a fit used, and what was left out."""
