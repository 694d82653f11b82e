"""See `core.wording.conclusions`."""

from driftfit.core.wording.conclusions import doubtful, model_of, selected, settings_of

__all__ = ["doubtful", "model_of", "selected", "settings_of"]
