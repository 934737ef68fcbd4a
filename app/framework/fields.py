"""What a caller of the API or a form sends, and what is said if it is wrong."""

import contextlib
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from autodev.app.core.spending import read_dollars

# By the type of pydantic's fault, whose details fill the gaps.
_COMPLAINTS = {
    "missing": "is required",
    "string_type": "must be text",
    "string_unicode": "must be text in UTF-8",
    "string_too_short": "is too short",
    "string_too_long": "may have at most {max_length:,} characters",
    "greater_than": "must be more than {gt:,.10g}",
    "greater_than_equal": "must be at least {ge:,.10g}",
    "less_than": "must be less than {lt:,.10g}",
    "less_than_equal": "may be at most {le:,.10g}",
    **dict.fromkeys(("literal_error", "enum"), "must be {expected}"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "must be a whole number"),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "must be a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "must be true or false"),
}


class Fields(BaseModel):
    """What a caller sends: a GET's query, or a POST's JSON or form. A misspelt name is refused, not ignored.

    A validator's `ValueError` goes on from the field's name, as in "must be a commit". A `title` names it in a form.
    """

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _storable(cls, value: object) -> object:
        if isinstance(value, str) and "\0" in value:
            raise ValueError("must hold no NUL character")
        return value


def _amount(value: object) -> float:
    with contextlib.suppress(ValueError):
        return read_dollars(str(value)) or float(str(value))
    raise ValueError("must be an amount in dollars, such as 10 or $7.50")


Dollars = Annotated[float, Field(ge=0.01, lt=10**6), BeforeValidator(_amount)]


def complaints(kind: type[Fields], error: ValidationError, *, for_form: bool) -> str:
    """A sentence about each wrong field. It is named as the caller knows it: by its label, or by its key."""
    return " ".join(_complaint(kind, fault, for_form) for fault in error.errors()[:10])


def _complaint(kind: type[Fields], fault: Mapping[str, Any], for_form: bool) -> str:
    details = fault.get("ctx", {})
    said = str(details.get("error", "")).rstrip(".")
    if not fault["loc"]:
        return f"{said[:1].upper()}{said[1:]}." if said else "The fields must be text in UTF-8."
    key = str(fault["loc"][0])[:50]
    if (field := kind.model_fields.get(key)) is None:
        return f"There is no field `{key}`. There are: {', '.join(kind.model_fields) or 'none'}."
    name = f"The {(field.title or key.replace('_', ' ')).lower()}" if for_form else f"`{key}`"
    if fault["type"] != "value_error":
        said = _COMPLAINTS.get(fault["type"], "is not in a form that can be used").format_map(details)
    return f"{name} {said}." if said.startswith(("must ", "may ", "is ")) else f"{name} cannot be used: {said}."
