"""Watch one bubblewrap process until nothing of it is left."""

import asyncio
import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from autodev.agents.sandbox.base import CommandResult
from autodev.agents.sandbox.output import Output

_COUNT_EVERY = 0.05


async def supervise(
    argv: Sequence[str], env: Mapping[str, str], fds: Sequence[int], *, timeout: float, max_output: int, processes: int
) -> CommandResult:
    loop, started = asyncio.get_running_loop(), time.monotonic()
    output, closed = Output(max_output), asyncio.Event()
    timed_out, note = False, ""
    with tempfile.TemporaryFile() as info:
        # Not asyncio's subprocess: cancelled while it starts, that kills the outer process and leaves the inner one.
        process = subprocess.Popen(
            [argv[0], "--info-fd", str(info.fileno()), *argv[1:]],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[info.fileno(), *fds],
            start_new_session=True,
        )
        assert process.stdout
        pipe = process.stdout.fileno()
        os.set_blocking(pipe, False)

        def read() -> None:
            with contextlib.suppress(BlockingIOError):
                if chunk := os.read(pipe, 2**16):
                    output.add(chunk)
                else:
                    loop.remove_reader(pipe)
                    closed.set()

        loop.add_reader(pipe, read)
        try:
            while not await _happens(closed, _COUNT_EVERY):
                if timed_out := time.monotonic() - started > timeout:
                    break
                if _count_processes(_init(info)) > processes:
                    note = f"\n[stopped: more than {processes} processes]\n"
                    break
            else:
                await asyncio.to_thread(process.wait)
        finally:
            loop.remove_reader(pipe)
            process.stdout.close()
            await _end(process, info)
    code = process.returncode
    return CommandResult(code if code >= 0 else 128 - code, output.text() + note, timed_out, time.monotonic() - started)


async def _happens(event: asyncio.Event, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def _end(process: subprocess.Popen[bytes], info: IO[bytes]) -> None:
    if process.poll() is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    if init := _init(info):
        with contextlib.suppress(ProcessLookupError):
            os.kill(init, signal.SIGKILL)
    # The kernel lets a namespace's first process finish only when all the others have gone.
    while process.poll() is None or _init(info):
        await asyncio.sleep(0.002)


def _init(info: IO[bytes]) -> int | None:
    """The host's id for the sandbox's first process, while that is alive."""
    if found := re.search(rb'"child-pid": *(\d+)\D', os.pread(info.fileno(), 4096, 0)):
        with contextlib.suppress(OSError):
            if re.match(rb"\d+ \(bwrap\) [^ZX]", Path(f"/proc/{int(found[1])}/stat").read_bytes()):
                return int(found[1])
    return None


def _count_processes(init: int | None) -> int:
    """Count the sandbox's processes from outside, since the kernel does not hold root to a limit on them."""
    with contextlib.suppress(OSError):
        proc = Path(f"/proc/{init}/root/proc")
        if init and not proc.samefile("/proc"):  # While it starts, the sandbox still has the host's root.
            return sum(entry.name.isdigit() for entry in proc.iterdir())
    return 0
