"""HTTP for the two servers that code in the sandbox can reach: set-up's proxy and the engines' relay."""

import asyncio
import re
from collections.abc import Sequence
from http import HTTPStatus

import h11

VERSIONS = (b"1.0", b"1.1")
# h11 forgives these, and the next server might read them otherwise: a bare line feed, a folded line or an odd name,
# a length that is not one plain number, and a body in chunks.
_AMBIGUOUS = re.compile(rb"(?i)(?<!\r)\n|\n(?![\w-]+:|\r\n|\Z)|\ncontent-length:(?! *\d{1,10}\r)|\ntransfer-encoding:")


async def read_request(reader: asyncio.StreamReader) -> tuple[h11.Request, int]:
    """A request's head and the length of its body, which stays in `reader`. Raises `ValueError` for a bad one."""
    connection = h11.Connection(h11.SERVER)
    try:
        connection.receive_data(head := await reader.readuntil(b"\r\n\r\n"))
        request = connection.next_event()
    except (h11.RemoteProtocolError, asyncio.LimitOverrunError) as error:
        raise ValueError("not an HTTP request") from error
    if not isinstance(request, h11.Request) or request.http_version not in VERSIONS or _AMBIGUOUS.search(head):
        raise ValueError("not a plain HTTP/1 request")
    return request, int(dict(request.headers).get(b"content-length", 0))


def response(status: int, body: bytes = b"", headers: Sequence[tuple[str, str]] = (), reason: str = "") -> bytes:
    """A whole response, after which the connection is closed."""
    fields = [*headers, ("Content-Length", str(len(body))), ("Connection", "close")]
    head = h11.Response(status_code=status, headers=fields, reason=reason or HTTPStatus(status).phrase)
    return h11.Connection(h11.SERVER).send(head) + body
