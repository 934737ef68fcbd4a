"""A repository with its environment, and a web server on loopback for set-up to fetch from."""

import asyncio
import contextlib
import functools
from dataclasses import dataclass, field
from pathlib import Path

from autodev.agents.environment import Environments
from autodev.agents.projects import Overrides, affected, describe
from autodev.agents.workspace import Workspaces
from support.git import check_out, make_repository, write_files


class Site:
    def __init__(self, folder, sandbox, files, setup=None):
        self.origin = make_repository(Path(folder, "origin"), files)
        self.workspaces = Workspaces(Path(folder, "workspaces"))
        self.cache = Path(folder, "environments")
        self.sandbox = sandbox
        self.configured = {} if setup is None else {"": Overrides(setup=setup)}
        self.builds = []

    async def check_out(self, name="run"):
        self.checkout = await check_out(self.workspaces, self.origin, name)
        mirror, commit = self.checkout.mirror, self.checkout.commit
        read = functools.partial(mirror.read, commit, limit=10**6)
        self.project = await describe(await mirror.files(commit), read, self.configured)

    async def set_up(self, image=None, **options):
        environments = Environments(self.cache, self.sandbox, self.workspaces, **options)
        mirror, commit = self.checkout.mirror, self.checkout.commit
        self.environment = await environments.prepare(
            "acme/app", mirror, commit, self.project, image=image, progress=self.builds.append
        )
        return self.environment

    async def prepare(self, name="run", **options):
        """Check out the newest commit, set it up, and return the problem."""
        await self.check_out(name)
        return (await self.set_up(**options)).problem

    async def run(self, command):
        return await self.environment.sandbox.run(self.checkout, command, timeout=150)

    async def changed(self):
        return [change.path for change in (await self.checkout.diff()).files]

    async def assert_tests_tell_apart(self, fix):
        """The tests fail on the base and pass with `fix`, which is all of the diff, before and after a restore."""
        [command] = [p.from_root(p.test_command) for p in affected(self.project, fix) if p.test_command]
        await self.checkout.restore(b"")
        before = await self.run(command)
        assert before.exit_code and "wrong answer" in before.output, before.output
        write_files(self.checkout.path, fix)
        await self.checkout.restore(await self.checkout.patch())
        after = await self.run(command)
        assert not after.exit_code, after.output
        assert await self.changed() == sorted(fix)


@dataclass
class Server:
    port: int = 0
    requests: list[str] = field(default_factory=list)


@contextlib.asynccontextmanager
async def serve(pages):
    """Answer each path in `pages` with its bytes, and record all that each client sends."""
    server = Server()

    async def answer(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            server.requests.append(head)
            index, path = len(server.requests) - 1, head.split()[1]
            status, body = ("200 OK", pages[path]) if path in pages else ("404 Not Found", b"")
            kind = "text/html" if path.endswith("/") else "application/octet-stream"
            writer.write(f"HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n".encode())
            writer.write(b"Connection: close\r\n\r\n" + body)
            writer.write_eof()
            while chunk := await reader.read(2**16):
                server.requests[index] += chunk.decode()

    async with await asyncio.start_server(answer, "127.0.0.1") as listening:
        server.port = listening.sockets[0].getsockname()[1]
        yield server


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)
