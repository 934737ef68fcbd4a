"""The OpenAPI description, made from the endpoints that the service really has."""

import inspect
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from autodev.app.core.task import Json
from autodev.app.framework.endpoints import ApiRequest, Endpoint, Fields
from autodev.app.web import responses

_TEXT = {"type": "string"}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Any text that is unique to this request. Repeating the request with it has no second effect.",
    "schema": _TEXT | {"minLength": 1, "maxLength": 255},
}


async def openapi(request: ApiRequest[Fields]) -> object:
    """This description."""
    return describe(request.service.supplied(Endpoint))


ENDPOINT = Endpoint("GET", "/api/openapi.json", openapi, dict[str, Any], open=True)


def describe(known: list[Endpoint]) -> Json:
    kinds = dict.fromkeys([responses.Error, responses.Received, *(endpoint.returns for endpoint in known)])
    mode: JsonSchemaMode = "serialization"
    found, shared = TypeAdapter.json_schemas(
        [(kind, mode, TypeAdapter(kind)) for kind in kinds], ref_template="#/components/schemas/{model}"
    )

    def answers(status: int, kind: Any) -> Json:
        content = {"text/x-diff": {}} if kind is bytes else _json(found[kind, mode])
        refused = {"description": "Refused or failed, with the cause.", "content": _json(found[responses.Error, mode])}
        return {str(status): {"description": "Done.", "content": content}, "4XX": refused, "5XX": refused}

    paths: Json = {"/webhooks/{source}": {"post": _webhook() | {"responses": answers(202, responses.Received)}}}
    for endpoint in known:
        operation = _operation(endpoint) | {"responses": answers(endpoint.status, endpoint.returns)}
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "AutoDev", "version": version("autodev-bot")},
        "security": [{"adminToken": []}],
        "paths": paths,
        "components": {
            "schemas": shared["$defs"],
            "securitySchemes": {"adminToken": {"type": "http", "scheme": "bearer"}},
        },
    }


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}


def _in_path(name: str) -> Json:
    return {"name": name, "in": "path", "required": True, "schema": _TEXT}


def _webhook() -> Json:
    return {
        "operationId": "receive_webhook",
        "summary": "A delivery from a source, such as `github`, which signs it in its own way.",
        "security": [],
        "parameters": [_in_path("source")],
        "requestBody": {"required": True, "content": _json({"type": "object"})},
    }


def _operation(endpoint: Endpoint) -> Json:
    summary, _, more = (inspect.getdoc(endpoint.respond) or "").partition("\n\n")
    parameters = [_in_path("id")] if "{id}" in endpoint.path else []
    operation: Json = {"operationId": endpoint.name, "summary": summary, "description": more, "parameters": parameters}
    if endpoint.open:
        operation["security"] = []
    taken = endpoint.takes.model_json_schema()
    if endpoint.method == "GET":
        parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in taken["properties"].items()]
        return operation
    parameters.append(_KEY)
    if endpoint.upload_bytes:
        taken["properties"]["file"] = _TEXT | {"format": "binary", "contentMediaType": "application/zip"}
        taken["required"] = ["file", *taken.get("required", [])]
    media = "multipart/form-data" if endpoint.upload_bytes else "application/json"
    return operation | {"requestBody": {"required": "required" in taken, "content": {media: {"schema": taken}}}}
