"""A client of AutoDev's API that holds every answer to the OpenAPI description which the service serves."""

import io
import re
import stat
import warnings
import zipfile
from typing import Any, NamedTuple

import aiohttp
import jsonschema

ADMIN = {"Authorization": "Bearer stand-in-admin-token"}


class Answer(NamedTuple):
    status: int
    body: Any


def closed(schema):
    """Clients must allow for new fields, but a test must notice one that is not described."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    inner = {key: closed(value) for key, value in schema.items()}
    return (
        {"additionalProperties": False} | inner if schema.get("type") == "object" and "properties" in inner else inner
    )


class Api:
    def __init__(self, harness, headers=ADMIN):
        self.harness, self.headers = harness, headers
        self.description = None
        self.succeeded = set()

    async def _send(self, method, path, **options):
        async with aiohttp.request(method, self.harness.server.url + path, **options) as response:
            body = await (response.json() if response.content_type == "application/json" else response.read())
            return response.status, response.content_type, body

    async def request(self, method, path, key=None, **options):
        self.description = self.description or closed((await self._send("GET", "/api/openapi.json"))[2])
        headers = self.headers | ({"Idempotency-Key": key} if key else {}) | options.pop("headers", {})
        status, media, body = await self._send(method, path, headers=headers, **options)
        [operation] = [
            methods[method.lower()]
            for template, methods in self.description["paths"].items()
            if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path.partition("?")[0])
        ]
        responses = operation["responses"]
        content = (responses.get(str(status)) or responses[f"{status // 100}XX"])["content"][media]
        if "schema" in content:
            jsonschema.Draft202012Validator(
                content["schema"] | {"components": self.description["components"]}
            ).validate(body)
        if status < 300:
            self.succeeded.add(operation["operationId"])
        return Answer(status, body)

    async def get(self, path):
        status, body = await self.request("GET", path)
        assert status == 200, body
        return body

    async def post(self, path, key=None, **fields):
        return await self.request("POST", path, key, json=fields)

    async def upload(self, archive, task="Fix the greeting", key=None, **fields):
        form = aiohttp.FormData({"task": task, **fields})
        form.add_field("file", io.BytesIO(archive), filename="project.zip")
        return await self.request("POST", "/api/upload-jobs", key, data=form)

    async def stopped(self, started):
        """Let time pass until a job is no longer running."""
        assert started.status == 202, started.body
        path = {"cifix": "/api/cifix/jobs/", "upload": "/api/upload-jobs/"}[started.body["kind"]] + started.body["id"]

        async def reached():
            return (await self.get(path))["status"] != "running"

        await self.harness.until(reached)
        return await self.get(f"{path}?refresh=true")


class Link(str):
    pass


class Script(str):
    pass


class _Unflagged(zipfile.ZipInfo):
    """A name given as bytes, written as they are and without the UTF-8 flag."""

    def _encodeFilenameFlags(self):
        return self.filename.encode("cp437"), self.flag_bits


def zipped(files, windows=False, method=zipfile.ZIP_DEFLATED, extra=b""):
    """`files` is a mapping, or pairs where a name comes twice."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive, warnings.catch_warnings(action="ignore"):
        for name, content in files.items() if isinstance(files, dict) else files:
            entry = _Unflagged(name.decode("cp437")) if isinstance(name, bytes) else zipfile.ZipInfo(name)
            mode = {Link: stat.S_IFLNK | 0o777, Script: stat.S_IFREG | 0o755}.get(type(content), stat.S_IFREG | 0o644)
            entry.create_system, entry.external_attr = (0, 0x20) if windows else (3, mode << 16)
            entry.extra = extra
            archive.writestr(entry, content, method)
    return buffer.getvalue()
