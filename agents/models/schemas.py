"""Another program's JSON Schema, in a form that every model's API takes as a tool's input."""

import re
from dataclasses import dataclass
from typing import Any, Self

Json = dict[str, Any]

WRAPPER = "input"
NOT_AT_THE_TOP = {"oneOf", "anyOf", "allOf", "enum", "const", "not", "$ref"}
TYPES = ("null", "boolean", "object", "array", "number", "string", "integer")
_DEFINITIONS = ("$defs", "definitions")
# The keywords that hold schemas by name, and those that hold one or a list.
_NAMED = {"properties", "patternProperties", "dependentSchemas", *_DEFINITIONS}
_NESTED = {"items", "prefixItems", "additionalProperties", "oneOf", "anyOf", "allOf", "not", "if", "then", "else"}
_NESTED |= {"contains", "propertyNames", "unevaluatedItems", "unevaluatedProperties"}


@dataclass(frozen=True)
class Portable:
    """A schema that every API takes. They are strict about the top level alone, so an unfit one moves down one."""

    schema: Json
    wrapped: bool

    @classmethod
    def of(cls, schema: Json) -> Self:
        names = schema.get("properties") or ()
        plain = all(re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII) for name in names)
        if plain and schema.get("type", "object") == "object" and not NOT_AT_THE_TOP & {*schema}:
            return cls(_current({**schema, "type": "object"}, "#"), False)
        inner = _current(schema, f"#/properties/{WRAPPER}")
        shared = {name: inner.pop(name) for name in _DEFINITIONS if name in inner}
        return cls({"type": "object", "properties": {WRAPPER: inner}, "required": [WRAPPER], **shared}, True)

    def value(self, arguments: Json) -> Any:
        """What the model gave, in the shape of the original schema."""
        return arguments[WRAPPER] if self.wrapped and list(arguments) == [WRAPPER] else arguments


def _current(schema: Any, root: str) -> Any:
    """As draft 2020-12 writes it, which Anthropic checks for. `root` is where the original's top level now is."""
    if isinstance(schema, list):
        return [_current(each, root) for each in schema]
    if not isinstance(schema, dict):
        return schema
    result = {}
    for key, value in _mended(schema).items():
        if key in _NAMED and isinstance(value, dict):
            value = {name: _current(each, root) for name, each in value.items()}
        elif key in _NESTED:
            value = _current(value, root)
        elif key == "$ref" and re.match(r"#($|/(?!\$defs/|definitions/))", str(value)):
            value = root + value[1:]
        result[key] = value
    return result


def _mended(original: Json) -> Json:
    """One level, without older drafts' forms and servers' common slips."""
    schema = {key: value for key, value in original.items() if value is not None or key in ("default", "const")}
    for key in ("$schema", "$id", "id"):
        schema.pop(key, None)
    if not isinstance(schema.get("required", []), list):
        del schema["required"]
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"] or [{}], schema.pop("additionalItems", {})
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    types = kind if isinstance(kind := schema.get("type", []), list) else [kind]
    if not all(each in TYPES for each in types):
        del schema["type"]
    # OpenAI wants these even where they say nothing.
    implied: Json = {key: {} for each, key in (("array", "items"), ("object", "properties")) if each in types}
    return schema | {key: value for key, value in implied.items() if key not in schema}
