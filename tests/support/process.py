"""The `autodev` command as a real process."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from pathlib import Path
from typing import NamedTuple

from autodev.app.testing.clock import keeping_time
from support.forking import fork

AUTODEV = str(Path(sys.executable).with_name("autodev"))


class Ran(NamedTuple):
    code: int
    out: str
    err: str


async def spawn(*arguments, cwd, environ=None, program=AUTODEV):
    env = {"PATH": os.environ["PATH"], "HOME": str(cwd), **(environ or {})}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    # A shell starts background jobs with Ctrl-C ignored. Children inherit that, but not a handler.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return await asyncio.create_subprocess_exec(program, *map(str, arguments), cwd=cwd, env=env, limit=2**20, **pipes)


async def autodev(*arguments, stdin=b"", start=fork, **options):
    """Run a command to its end. With `start=spawn` the interpreter starts too, which takes a second."""
    process = await start(*arguments, **options)
    out, err = await process.communicate(stdin)
    return Ran(process.returncode, out.decode(), err.decode())


async def beside(harness, *arguments, cwd, **settings):
    """Run an operator's command on the harness's database. It reads the real time, so the test clock keeps up."""
    async with keeping_time(harness.clock):
        return await autodev(*arguments, cwd=cwd, environ=harness.environ | settings)


class Serving:
    """`autodev serve`, with its log read line by line."""

    def __init__(self, process):
        self.process, self.log, self._more = process, [], asyncio.Event()
        self._reading = asyncio.create_task(self._read())
        self._reading.add_done_callback(lambda _: self._more.set())

    async def _read(self):
        async for line in self.process.stderr:
            self.log.append(json.loads(line))
            self._more.set()

    async def logged(self, **fields):
        while not (found := next((line for line in self.log if fields.items() <= line.items()), None)):
            assert not self._reading.done(), f"It ended, and never logged {fields}: {self.log[-3:]}"
            self._more.clear()
            await self._more.wait()
        return found

    async def ended(self):
        await self._reading
        return await self.process.wait()


@contextlib.asynccontextmanager
async def serving(harness, cwd, *arguments, start=fork, **settings):
    served = Serving(await start("serve", *arguments, cwd=cwd, environ=harness.environ | settings))
    try:
        async with keeping_time(harness.clock):
            served.url = (await served.logged(event="listening"))["url"]
            harness.github.webhook_url = f"{served.url}/webhooks/github"
            yield served
    finally:
        if served.process.returncode is None:
            served.process.kill()
        await served.ended()
