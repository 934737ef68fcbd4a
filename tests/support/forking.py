"""`autodev` as a real process that is forked with its imports done, for tests that start it a hundred times."""

import asyncio
import multiprocessing
import os
import sys

PRELOADED = ["alembic.command", "anthropic", "autodev.app.web.server", "autodev.handlers.bot", "genai_prices"]


def _main(arguments, cwd, environ, stderr):
    from autodev.app.cli import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environ)
    os.dup2(stderr.fileno(), 2)
    stderr.close()
    sys.stderr = os.fdopen(
        2, "w", buffering=1, closefd=False
    )  # The old stream still takes it for a file that can seek.
    sys.argv = ["autodev", *arguments]
    main()


class Forked:
    """As much of an asyncio process as `Serving` needs."""

    def __init__(self, process, stderr):
        self.stderr, self.kill, self.returncode = stderr, process.kill, None
        self._process, self._ended = process, asyncio.Event()
        asyncio.get_running_loop().add_reader(process.sentinel, self._end)

    def _end(self):
        asyncio.get_running_loop().remove_reader(self._process.sentinel)
        self.returncode = self._process.exitcode
        self._ended.set()

    async def wait(self):
        await self._ended.wait()
        return self.returncode


async def fork(*arguments, cwd, environ):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    reading, writing = context.Pipe(duplex=False)
    environ = {"PATH": os.environ["PATH"], "HOME": str(cwd), **environ}
    process = context.Process(target=_main, args=(arguments, cwd, environ, writing), daemon=True)
    await asyncio.to_thread(process.start)
    writing.close()
    stderr = asyncio.StreamReader(limit=2**20)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stderr), reading)
    return Forked(process, stderr)
