"""Failures that a user can put right. Their text is shown as it is."""


class InputError(ValueError):
    """The request or its data cannot be used. The message names the cause, the place and the remedy."""


class LimitError(InputError):
    """The request is past a stated limit, which the message names."""


class NoFitError(InputError):
    """The model has no optimum that a search could reach."""
