"""The limits that the models' APIs put on replies, images and tools."""

import base64
import io
import math
import re
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

# By the first of these that is part of the model's name.
OUTPUT_LIMITS = {"gpt-4o": 16_384, "-4-5": 64_000, "": 128_000}
MAX_IMAGE_TOKENS = 4_784


def complaints(body: Json, images: list[Json]) -> Iterator[str]:
    model, asked = body["model"], body["max_tokens"]
    if asked > (most := next(limit for name, limit in OUTPUT_LIMITS.items() if name in model)):
        yield (
            f"max_tokens is too large: {asked}. This model supports at most {most} completion tokens."
            if model.startswith("gpt-")
            else f"max_tokens: {asked} > {most}, which is the maximum allowed number of output tokens for {model}"
        )
    if len(images) > 100:
        yield "too many images in the request"
    for source in images:
        for complaint in _image_complaints(source, 2000 if len(images) > 20 else 8000):
            yield f"messages.0.content.0.image.source.base64: {complaint}"
    tools = body.get("tools", [])
    if len({tool["name"] for tool in tools}) < len(tools):
        yield "tools: Tool names must be unique."
    for tool in tools:
        yield from (f"tools.{tool['name']}: {complaint}" for complaint in _tool_complaints(tool))


def image_tokens(source: Json) -> int:
    _, width, height = _header(source)
    return min(math.ceil(width / 28) * math.ceil(height / 28), MAX_IMAGE_TOKENS)


def openai_complaints(schema: Json) -> Iterator[str]:
    if {"enum", "not"} & {*schema}:
        yield "schema must not have 'enum' or 'not' at the top level"
    if "properties" not in schema:
        yield "object schema missing properties"
    if any(each.get("type") == "array" and "items" not in each for each in _schemas(schema)):
        yield "array schema missing items"


def _header(source: Json) -> tuple[str | None, int, int]:
    from PIL import Image

    with Image.open(io.BytesIO(base64.b64decode(source["data"]))) as image:
        return Image.MIME.get(image.format or ""), image.width, image.height


def _image_complaints(source: Json, longest: int) -> Iterator[str]:
    if len(source["data"]) > 5 * 2**20:
        yield "image exceeds 5 MB maximum"
    try:
        kind, *sides = _header(source)
    except OSError:
        yield "Could not process image"
        return
    if kind != source["media_type"]:
        yield "Image does not match the provided media type"
    if max(sides) > longest:
        yield f"At least one of the image dimensions exceed max allowed size: {longest} pixels"


def _tool_complaints(tool: Json) -> Iterator[str]:
    schema = tool["input_schema"]
    if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool["name"]):
        yield "name: String should match pattern '^[a-zA-Z0-9_-]{1,64}$'"
    if schema.get("type") != "object":
        yield "input_schema.type: Input should be 'object'"
    if {"oneOf", "anyOf", "allOf"} & {*schema}:
        yield "input_schema does not support oneOf, allOf, or anyOf at the top level"
    if not all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in schema.get("properties", ())):
        yield "Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'"
    older = {"items": list, "required": bool, "exclusiveMinimum": bool, "exclusiveMaximum": bool}
    if any(isinstance(each.get(key), form) for each in _schemas(schema) for key, form in older.items()):
        yield "JSON schema is invalid. It must match JSON Schema draft 2020-12"


def _schemas(schema: object) -> Iterator[Json]:
    if isinstance(schema, dict):
        yield schema
        named = [each for key in ("properties", "$defs") for each in schema.get(key, {}).values()]
        listed = [each for key in ("oneOf", "anyOf", "allOf") for each in schema.get(key, [])]
        for each in [*named, *listed, schema.get("items")]:
            yield from _schemas(each)
