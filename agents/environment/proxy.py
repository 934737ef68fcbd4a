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

import h11

from autodev.agents.environment.http import VERSIONS, read_request, response
from autodev.agents.environment.network import Network

Resolver = Callable[[str, int], Awaitable[Sequence[str]]]
Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_CONNECT_SECONDS = 20
_MOST_CONNECTIONS = 128  # Each costs the service two file descriptors.
_NOT_PASSED_ON = (b"host", b"connection", b"keep-alive", b"content-length", b"proxy-connection", b"proxy-authorization")


class _NotAllowed(Exception):
    pass


@dataclass(frozen=True)
class _ProxyRequest:
    method: str
    host: str
    port: int
    url: SplitResult
    headers: list[tuple[bytes, bytes]]
    length: int


def _understand(head: h11.Request, length: int) -> _ProxyRequest:
    method, target = head.method.decode(), head.target.decode()
    url = urlsplit(f"//{target}" if method == "CONNECT" else target)
    host = (url.hostname or "").rstrip(".")
    well_formed = re.fullmatch("[A-Z]+", method) and re.fullmatch(r"[a-z0-9_.:-]{1,253}", host)
    if not well_formed or url.scheme not in ("", "http"):
        raise ValueError("not a request for a proxy")
    headers = [(name, value) for name, value in head.headers.raw_items() if name.lower() not in _NOT_PASSED_ON]
    return _ProxyRequest(method, host, url.port or (443 if method == "CONNECT" else 80), url, headers, length)


async def look_up(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


class Proxy:
    def __init__(self, network: Network, resolve: Resolver = look_up) -> None:
        self.refused: set[str] = set()
        self.reached: set[tuple[str, int]] = set()
        self._network = network
        self._resolve = resolve
        self._addresses: dict[str, Sequence[str]] = {}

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
                request = _understand(*await read_request(reader))
                from_host, to_host = await self._open(request, stack)
            except _NotAllowed:
                writer.write(response(403, reason="Forbidden by AutoDev"))
            except ValueError:
                writer.write(response(400))
            except (OSError, EOFError):
                writer.write(response(502))
            else:
                if tunnel := request.method == "CONNECT":
                    writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                # Just one request is passed on: an upstream proxy would take a second one to a host of its choice.
                sending = asyncio.create_task(_copy(reader, to_host, None if tunnel else request.length))
                stack.callback(sending.cancel)
                await _copy(from_host, writer)

    async def _open(self, request: _ProxyRequest, stack: contextlib.ExitStack) -> Connection:
        upstream = self._network.upstream_for(request.host)
        *others, last = await self._destinations(request.host, request.port, upstream is not None)
        if len(self.reached) < _MOST_CONNECTIONS:
            self.reached.add((request.host, request.port))
        for destination in others:
            with contextlib.suppress(OSError):
                return await self._connect(request, destination, upstream, stack)
        return await self._connect(request, last, upstream, stack)

    async def _destinations(self, host: str, port: int, through_upstream: bool) -> Sequence[str]:
        """The admitted addresses of a host. These are connected to, so a name cannot change its answer in between."""
        if through_upstream and self._network.names(host, port):
            return [host]  # Perhaps only the upstream proxy can resolve it.
        found = await self._look_up(host, port) if self._network.may_look_up(host, port) else []
        if admitted := [address for address in found if self._network.admits(host, port, ip_address(address))]:
            return admitted
        if len(self.refused) < 10:
            self.refused.add(f"{host}:{port}")
        raise _NotAllowed

    async def _look_up(self, host: str, port: int) -> Sequence[str]:
        """Remember a host's addresses. yarn connects anew for each package, and gives up when one look-up fails."""
        if not (found := self._addresses.get(host)):
            found = await self._resolve(host, port)
            if len(self._addresses) < _MOST_CONNECTIONS:
                self._addresses[host] = found
        return found

    async def _connect(
        self, request: _ProxyRequest, destination: str, upstream: SplitResult | None, stack: contextlib.ExitStack
    ) -> Connection:
        authority = f"[{destination}]:{request.port}" if ":" in destination else f"{destination}:{request.port}"
        async with asyncio.timeout(_CONNECT_SECONDS):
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
                await _open_tunnel(reader, writer, authority, upstream)
        return reader, writer


async def _open_tunnel(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, authority: str, upstream: SplitResult
) -> None:
    connection = h11.Connection(h11.CLIENT)
    headers = [("Host", authority), *_login(upstream)]
    writer.write(connection.send(h11.Request(method="CONNECT", target=authority, headers=headers)))
    try:
        connection.receive_data(await reader.readuntil(b"\r\n\r\n"))
        answer = connection.next_event()
    except (h11.RemoteProtocolError, asyncio.LimitOverrunError) as error:
        raise ConnectionRefusedError from error
    if not isinstance(answer, h11.Response) or answer.http_version not in VERSIONS or answer.status_code >= 300:
        raise ConnectionRefusedError


def _forwarded(request: _ProxyRequest, origin: str, login: list[tuple[str, str]]) -> bytes:
    target = origin + (request.url.path or "/") + (f"?{request.url.query}" if request.url.query else "")
    length = [("Content-Length", str(request.length))] if request.length or request.method == "POST" else []
    own = [("Host", request.url.netloc.rpartition("@")[2]), ("Connection", "close"), *length, *login]
    headers = [*((name.encode(), value.encode()) for name, value in own), *request.headers]
    return h11.Connection(h11.CLIENT).send(h11.Request(method=request.method, target=target, headers=headers))


def _login(upstream: SplitResult | None) -> list[tuple[str, str]]:
    if not upstream or not upstream.username:
        return []
    pair = f"{unquote(upstream.username)}:{unquote(upstream.password or '')}"
    return [("Proxy-Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}")]


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, length: int | None = None) -> None:
    with contextlib.suppress(OSError):
        while length != 0 and (chunk := await reader.read(min(length or 2**16, 2**16))):
            length = length and length - len(chunk)
            writer.write(chunk)
            await writer.drain()
    with contextlib.suppress(OSError):
        if length is None and writer.can_write_eof():
            writer.write_eof()
