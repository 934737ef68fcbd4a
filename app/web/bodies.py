"""Reading a request's body within limits. A file goes to disk as it arrives. And the answer to a refused request."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from autodev.app.core.delivery import Rejected
from autodev.app.core.task import Json
from autodev.app.framework.endpoints import Refusal
from autodev.app.sources import github

HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
MAX_FIELD_BYTES = 512 * 1024
MAX_PARTS = 20
SECONDS = 600
UPLOADS_AT_ONCE = 4
_CHUNK = 2**16
# For the whole process, whose memory and temporary folder it guards. Nothing ever waits on it.
_uploads = asyncio.Semaphore(UPLOADS_AT_ONCE)


def refused(refusal: Rejected) -> web.Response:
    headers = {**HEADERS, **refusal.headers} if isinstance(refusal, Refusal) else HEADERS
    return web.json_response({"error": str(refusal)}, status=refusal.status, headers=headers)


@contextlib.asynccontextmanager
async def in_time(seconds: float = SECONDS) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise Refusal(408, f"The body did not arrive within {seconds} seconds.") from None
    except (ConnectionError, web.RequestPayloadError):
        raise Refusal(400, "The body was cut short.") from None


async def copy(read: Callable[[int], Awaitable[bytes]], write: Callable[[bytes], object], most: int) -> bool:
    """Copy up to `most` bytes, and say whether that was all."""
    while most >= 0 and (chunk := await read(_CHUNK)):
        most -= len(chunk)
        write(chunk)
    return most >= 0


async def _small(read: Callable[[int], Awaitable[bytes]], what: str) -> bytes:
    content = bytearray()
    if not await copy(read, content.extend, MAX_FIELD_BYTES):
        raise Refusal(413, f"{what} is over {MAX_FIELD_BYTES // 1024} KB.")
    return bytes(content)


async def json_object(request: web.Request) -> Json:
    """Read JSON, whatever the Content-Type says, as `curl -d` calls everything a form. No body is `{}`."""
    async with in_time():
        return github.json_object((await _small(request.content.read, "The body")).strip() or b"{}")


@contextlib.asynccontextmanager
async def multipart(request: web.Request, most_bytes: int) -> AsyncIterator[tuple[dict[str, str], Path | None]]:
    """The form's text fields, and its part `file`, which is deleted afterwards."""
    if request.content_type != "multipart/form-data":
        raise Refusal(415, "Send the body as multipart/form-data, with the parts `file` and `task`.")
    if (request.content_length or 0) > most_bytes + MAX_FIELD_BYTES:
        raise _too_large(most_bytes)
    if _uploads.locked():
        raise Refusal(429, f"{UPLOADS_AT_ONCE} uploads are being received or unpacked. Try again in a moment.")
    async with _uploads:
        with tempfile.TemporaryDirectory(prefix="autodev-upload-") as folder:
            file = Path(folder, "file")
            try:
                async with in_time():
                    fields = await _parts(request, file, most_bytes)
            # aiohttp reports a malformed form in each of these ways.
            except (ValueError, KeyError, AssertionError, RuntimeError, HttpProcessingError) as error:
                raise Refusal(400, f"The body is not a well-formed multipart form: {str(error)[:200]}") from None
            yield fields, file if file.exists() else None


async def _parts(request: web.Request, file: Path, most_bytes: int) -> dict[str, str]:
    fields: dict[str, str] = {}
    async for part in await request.multipart():
        if not isinstance(part, BodyPartReader) or not part.name or len(fields) == MAX_PARTS:
            raise Refusal(400, f"The form may have at most {MAX_PARTS} parts, each with a name and none nested.")
        if part.name in fields or (part.name == "file" and file.exists()):
            raise Refusal(400, f"The form has {part.name[:50]!r} twice.")
        if part.name != "file":
            fields[part.name] = _text(await _small(part.read_chunk, repr(part.name[:50])), part.name)
            continue
        with file.open("wb") as target:
            if not await copy(part.read_chunk, target.write, most_bytes):
                raise _too_large(most_bytes)
    return fields


def _text(content: bytes, name: str) -> str:
    try:
        return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise Refusal(400, f"{name[:50]!r} is not UTF-8 text. An archive goes in the part `file`.") from None


def _too_large(most_bytes: int) -> Refusal:
    return Refusal(413, f"The file is over {round(most_bytes / 2**20, 3):g} MB.")
