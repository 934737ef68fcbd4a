"""`autodev` as a real process that is forked with its imports done, since they cost more than most commands."""

import asyncio
import gc
import multiprocessing
import os
import signal
import sys

from autodev.app.cli import main

PRELOADED = [
    "pytest",  # multiprocessing loads the main script in each child.
    *("autodev.app.cli", "autodev.handlers.cli"),
    *("autodev.app.web.server", "autodev.app.store.opening", "autodev.handlers.bot", "autodev.handlers.cli.local"),
    *("anthropic", "anthropic.resources.messages", "genai_prices.data", "sqlalchemy.dialects.sqlite"),
    *("httpcore2", "anyio._backends._asyncio", "truststore", "autodev.app.testing.harness"),
]


def _main(arguments, cwd, environ, pipes):
    gc.freeze()  # Or a collection would copy every shared page.
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environ)
    for number, pipe in enumerate(pipes):
        os.dup2(pipe.fileno(), number)
        pipe.close()
    # The old streams still take their descriptors for what those were.
    sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = ["autodev", *arguments]
    main()


class Forked:
    """As much of an asyncio process as the tests need."""

    def __init__(self, process, stdin, stdout, stderr):
        self.stdout, self.stderr, self.kill, self.returncode = stdout, stderr, process.kill, None
        self._process, self._stdin, self._ended = process, stdin, asyncio.Event()
        asyncio.get_running_loop().add_reader(process.sentinel, self._end)

    def _end(self):
        asyncio.get_running_loop().remove_reader(self._process.sentinel)
        self.returncode = self._process.exitcode
        self._ended.set()

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    async def wait(self):
        await self._ended.wait()
        return self.returncode

    async def communicate(self, stdin=b""):
        writing, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, self._stdin)
        writing.write(stdin)
        writing.close()
        out, err, _ = await asyncio.gather(self.stdout.read(), self.stderr.read(), self.wait())
        return out, err


async def _stream(pipe):
    stream = asyncio.StreamReader(limit=2**20)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stream), pipe)
    return stream


async def fork(*arguments, cwd, environ=None):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    (its_in, stdin), (stdout, its_out), (stderr, its_err) = (context.Pipe(duplex=False) for _ in range(3))
    environ = {"PATH": os.environ["PATH"], "HOME": str(cwd), **(environ or {})}
    pipes = [its_in, its_out, its_err]
    process = context.Process(target=_main, args=(list(map(str, arguments)), cwd, environ, pipes), daemon=True)
    await asyncio.to_thread(process.start)
    for pipe in pipes:
        pipe.close()
    return Forked(process, stdin, await _stream(stdout), await _stream(stderr))
