"""What all parts of a request share."""

from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, model_validator


class Spec(BaseModel):
    """Frozen, finite, and without unknown fields."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_flags_for_numbers(cls, fields: Any) -> Any:
        """Pydantic would read true as 1."""
        for name, value in fields.items() if isinstance(fields, dict) else []:
            field = cls.model_fields.get(name)
            if field and isinstance(value, bool) and not _takes_flags(field.annotation):
                raise ValueError(f"`{name}` cannot be true or false")
        return fields


def _takes_flags(annotation: Any) -> bool:
    return annotation is bool or any(each is bool or isinstance(each, bool) for each in get_args(annotation))
