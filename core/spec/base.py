"""What all parts of a request share."""

from pydantic import BaseModel, ConfigDict


class Spec(BaseModel):
    """Frozen, finite, and without unknown fields."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)
