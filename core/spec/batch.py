"""One fit request, repeated."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from driftfit.core.spec.base import Spec
from driftfit.core.spec.fit import FitRequest

_MOST_ROWS = 10**12


class Windows(Spec):
    """Stretches of the record, from its first row on. Rows that share a time count as one."""

    window: int = Field(ge=3, le=_MOST_ROWS)
    """The rows in each window."""
    step: int | None = Field(None, ge=1, le=_MOST_ROWS)
    """The rows from the end of one window to the end of the next. By default a whole window."""
    expanding: bool = False
    """Whether every window starts at the first row, and so is `step` rows longer than the one before."""
    score: bool = False
    """Whether each fit is scored on the `step` rows that follow its window, as a back-test."""


def _form_of(each: Any) -> str | None:
    return "by window" if isinstance(each, dict | Windows) else "by name" if each in ("column", "group") else None


_Each = Annotated[
    Annotated[Literal["column", "group"], Tag("by name")] | Annotated[Windows, Tag("by window")],
    Discriminator(
        _form_of,
        custom_error_type="each",
        custom_error_message='should be "column", "group" or windows such as {"window": 500, "step": 20}',
    ),
]


class BatchRequest(FitRequest):
    """A fit request, and what to repeat it over."""

    each: _Each
    """With `column`, the model and the results call each column `x`. With `group`, `data.group` has the labels."""

    @model_validator(mode="after")
    def _can_be_repeated(self) -> Self:
        if not self.model.takes_data:
            raise ValueError(f"a `{self.model.kind}` model has no data to repeat it over; send it to /v1/fits")
        if self.each == "column" and self.model.has_events:
            raise ValueError(f"a `{self.model.kind}` model is not one of a single column; repeat it for each `group`")
        if parts := [part for part in self.include if part != "candidates"]:
            raise ValueError(f"a batch's table has no place for `{parts[0]}`; leave it out of `include`")
        return self
