"""Set-up's one way out: an HTTP proxy on a Unix socket, served from outside the sandbox."""

import asyncio
import base64
import contextlib
import re
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from autodev.agents.environment.network import Network

Resolver = Callable[[str, int], Awaitable[Sequence[str]]]
Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_PATIENCE = 20
_MOST_CONNECTIONS = 128  # Each costs the service two file descriptors.
_HEAD = re.compile(r"([A-Z]+) ([!-~]+) HTTP/1\.[01]\r\n((?:[\w-]+:[^\r\n]*\r\n)*)\r\n", re.ASCII)
_NOT_PASSED_ON = ("host", "connection", "keep-alive", "content-length", "proxy-connection", "proxy-authorization")


class Refused(Exception):
    pass


@dataclass(frozen=True)
class Request:
    method: str
    host: str
    port: int
    url: SplitResult
    headers: list[str]
    length: int


def parse(head: bytes) -> Request:
    if not (found := _HEAD.fullmatch(head.decode("latin-1"))):
        raise ValueError("not an HTTP request")
    method, target, lines = found.groups()
    url = urlsplit(f"//{target}" if method == "CONNECT" else target)
    fields = [(line.partition(":")[0].lower(), line) for line in lines.split("\r\n")[:-1]]
    named = dict(fields)
    host, length = (url.hostname or "").rstrip("."), int(named.get("content-length", ":0").partition(":")[2])
    if not re.fullmatch(r"[a-z0-9_.:-]{1,253}", host) or url.scheme not in ("", "http"):
        raise ValueError("not a request for a proxy")
    if "transfer-encoding" in named or length < 0:
        raise ValueError("a body needs a length")
    headers = [line for name, line in fields if name not in _NOT_PASSED_ON]
    return Request(method, host, url.port or (443 if method == "CONNECT" else 80), url, headers, length)


async def look_up(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


class Proxy:
    def __init__(self, network: Network, resolve: Resolver = look_up) -> None:
        self.refused: set[str] = set()
        self._network = network
        self._resolve = resolve

    @contextlib.asynccontextmanager
    async def serving(self, path: Path) -> AsyncIterator[None]:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(path))
            listener.listen(1024)
            listener.setblocking(False)
            accepting = asyncio.create_task(self._accept(listener))
            try:
                yield
            finally:
                accepting.cancel()
                await asyncio.wait([accepting])

    async def _accept(self, listener: socket.socket) -> None:
        room = asyncio.Semaphore(_MOST_CONNECTIONS)
        async with asyncio.TaskGroup() as clients:
            while await room.acquire():
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
                clients.create_task(self._serve(client)).add_done_callback(lambda _: room.release())

    async def _serve(self, client: socket.socket) -> None:
        with contextlib.suppress(OSError, EOFError), contextlib.ExitStack() as stack:
            reader, writer = await asyncio.open_unix_connection(sock=client)
            stack.callback(writer.close)
            try:
                request = parse(await reader.readuntil(b"\r\n\r\n"))
                from_host, to_host = await self._open(request, stack)
            except Refused:
                writer.write(_answer("403 Forbidden by AutoDev"))
            except (ValueError, asyncio.LimitOverrunError):
                writer.write(_answer("400 Bad Request"))
            except (OSError, EOFError):
                writer.write(_answer("502 Bad Gateway"))
            else:
                if tunnel := request.method == "CONNECT":
                    writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                # Just one request is passed on: an upstream proxy would take a second one to a host of its choice.
                sending = asyncio.create_task(_copy(reader, to_host, None if tunnel else request.length))
                stack.callback(sending.cancel)
                await _copy(from_host, writer)

    async def _open(self, request: Request, stack: contextlib.ExitStack) -> Connection:
        upstream = self._network.upstream_for(request.host)
        *others, last = await self._destinations(request.host, request.port, upstream is not None)
        for destination in others:
            with contextlib.suppress(OSError):
                return await self._connect(request, destination, upstream, stack)
        return await self._connect(request, last, upstream, stack)

    async def _destinations(self, host: str, port: int, through_upstream: bool) -> Sequence[str]:
        """The addresses that were checked are the ones connected to, so a name cannot change its answer between."""
        if through_upstream and self._network.names(host, port):
            return [host]  # Perhaps only the upstream proxy can resolve it.
        found = await self._resolve(host, port) if self._network.may_look_up(host, port) else []
        if admitted := [address for address in found if self._network.admits(host, port, ip_address(address))]:
            return admitted
        if len(self.refused) < 10:
            self.refused.add(f"{host}:{port}")
        raise Refused

    async def _connect(
        self, request: Request, destination: str, upstream: SplitResult | None, stack: contextlib.ExitStack
    ) -> Connection:
        authority = f"[{destination}]:{request.port}" if ":" in destination else f"{destination}:{request.port}"
        async with asyncio.timeout(_PATIENCE):
            if upstream:
                tls = ssl.create_default_context(cafile=self._network.ca_bundle) if upstream.scheme == "https" else None
                port = upstream.port or (443 if tls else 80)
                reader, writer = await asyncio.open_connection(upstream.hostname, port, ssl=tls)
            else:
                reader, writer = await asyncio.open_connection(destination, request.port)
            stack.callback(writer.close)
            if request.method != "CONNECT":
                writer.write(_forwarded(request, f"http://{authority}" if upstream else "", _login(upstream)))
            elif upstream:
                writer.write(_head(f"CONNECT {authority} HTTP/1.1", f"Host: {authority}", *_login(upstream)))
                if not re.match(rb"HTTP/1\.[01] 2", await reader.readuntil(b"\r\n\r\n")):
                    raise ConnectionRefusedError
        return reader, writer


def _forwarded(request: Request, origin: str, login: list[str]) -> bytes:
    path = (request.url.path or "/") + (f"?{request.url.query}" if request.url.query else "")
    length = [f"Content-Length: {request.length}"] if request.length or request.method == "POST" else []
    own = [f"Host: {request.url.netloc.rpartition('@')[2]}", "Connection: close", *length, *login]
    return _head(f"{request.method} {origin}{path} HTTP/1.1", *own, *request.headers)


def _login(upstream: SplitResult | None) -> list[str]:
    if not upstream or not upstream.username:
        return []
    pair = f"{unquote(upstream.username)}:{unquote(upstream.password or '')}"
    return [f"Proxy-Authorization: Basic {base64.b64encode(pair.encode()).decode()}"]


def _head(*lines: str) -> bytes:
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


def _answer(status: str) -> bytes:
    return _head(f"HTTP/1.1 {status}", "Content-Length: 0", "Connection: close")


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, length: int | None = None) -> None:
    with contextlib.suppress(OSError):
        while length != 0 and (chunk := await reader.read(min(length or 2**16, 2**16))):
            length = length and length - len(chunk)
            writer.write(chunk)
            await writer.drain()
    with contextlib.suppress(OSError):
        if length is None and writer.can_write_eof():
            writer.write_eof()
