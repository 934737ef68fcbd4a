"""The bubblewrap sandbox: what is mounted, with which limits, and how its processes end."""

import asyncio
import contextlib
import os
import re
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from autodev.agents.sandbox import (
    ENVIRONMENT,
    HOME,
    CommandResult,
    Isolated,
    Limits,
    Mount,
    Output,
    ProcessSpec,
    within_hard_limit,
)
from autodev.agents.sandbox.host_folders import SYSTEM, SYSTEM_PATH, HostFolders, reason_not_to_mount
from autodev.agents.sandbox_paths import WORKDIR

_SCRIPT = "/run/command"
_FILES = {
    "/etc/passwd": f"autodev:x:1000:1000::{HOME}:/bin/sh\n",
    "/etc/group": "autodev:x:1000:\n",
    "/etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
}
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--hostname", "sandbox"),
    *("--cap-drop", "ALL", "--die-with-parent", "--new-session"),
)

_COUNT_EVERY = 0.05


class Bubblewrap(Isolated):
    def __init__(
        self, program: str, flags: Collection[str], host: HostFolders, env: Mapping[str, str], limits: Limits
    ) -> None:
        self._program, self._flags, self._host, self._limits = program, flags, host, limits
        # bubblewrap itself gets no more than this, because its environment is readable inside at /proc/1/environ.
        self._env = {**ENVIRONMENT, "PATH": host.path, **env}

    def may_mount(self, folder: Path) -> bool:
        return not reason_not_to_mount(folder, self._host.secrets)

    async def execute(self, spec: ProcessSpec) -> CommandResult:
        with contextlib.ExitStack() as stack:
            # The command goes in as a file, since an argument is limited in length and cannot hold every byte.
            fds = {path: stack.enter_context(_open(text)) for path, text in {**_FILES, _SCRIPT: spec.command}.items()}
            argv = [
                self._program,
                *_ISOLATION,
                *(["--disable-userns"] if "--disable-userns" in self._flags else []),
                *self._file_system(),
                *(argument for path, fd in fds.items() for argument in ("--file", str(fd), path)),
                *("--dir", WORKDIR),
                *(argument for mount in spec.mounts for argument in self._mount(mount)),
                # Only now, since a fetched toolchain is mounted inside the hidden data folder.
                *(word for path in self._host.hidden if path.is_dir() for word in ("--remount-ro", str(path))),
                *("--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORKDIR),
                *("--", *self._limited_shell(), _SCRIPT),
            ]
            return await _supervise(argv, {**self._env, **spec.env}, list(fds.values()), spec, self._limits.processes)

    def _mount(self, mount: Mount) -> tuple[str, ...]:
        if mount.kind == "empty":
            return self._tmpfs(mount.target)
        if mount.kind == "overlay":
            return "--overlay-src", str(mount.source), "--tmp-overlay", mount.target
        return "--bind" if mount.kind == "write" else "--ro-bind", str(mount.source), mount.target

    def _tmpfs(self, target: str) -> tuple[str, ...]:
        return *(["--size", str(self._limits.tmp_size)] if "--size" in self._flags else []), "--tmpfs", target

    def _file_system(self) -> Iterator[str]:
        for folder in map(Path, SYSTEM):
            if folder.is_symlink():
                yield from ("--symlink", str(folder.readlink()), str(folder))
            elif folder.is_dir():
                yield from ("--ro-bind", str(folder), str(folder))
        yield from ("--proc", "/proc", "--dev", "/dev")
        yield from (*self._tmpfs("/dev/shm"), *self._tmpfs("/tmp"), "--dir", HOME)
        for path in self._host.hidden:
            yield from ("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", os.devnull, str(path))
        for path in self._host.readable:
            yield from ("--ro-bind", str(path), str(path))

    def _limited_shell(self) -> Iterator[str]:
        limits = (
            ("data", resource.RLIMIT_DATA, self._limits.memory),  # A limit on address space would break Node.
            ("nproc", resource.RLIMIT_NPROC, self._limits.processes),
            ("fsize", resource.RLIMIT_FSIZE, self._limits.file_size),
            ("core", resource.RLIMIT_CORE, 0),
        )
        yield system_program("prlimit") or "prlimit"
        for name, kind, wanted in limits:
            yield f"--{name}={within_hard_limit(kind, wanted)}"
        yield system_program("bash") or "/bin/sh"


def system_program(name: str) -> str | None:
    return shutil.which(name, path=":".join(SYSTEM_PATH))


@contextlib.contextmanager
def _open(text: str) -> Iterator[int]:
    with tempfile.TemporaryFile() as file:
        os.pwrite(file.fileno(), text.encode(errors="replace"), 0)
        yield file.fileno()


async def _supervise(
    argv: Sequence[str], env: Mapping[str, str], fds: Sequence[int], spec: ProcessSpec, processes: int
) -> CommandResult:
    """Run one bubblewrap process, and watch it until nothing of it is left."""
    loop, started = asyncio.get_running_loop(), time.monotonic()
    output, closed = Output(spec.max_output), loop.create_future()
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
                    closed.set_result(None)

        loop.add_reader(pipe, read)
        try:
            while not (await asyncio.wait([closed], timeout=_COUNT_EVERY))[0]:
                if timed_out := time.monotonic() - started > spec.timeout:
                    break
                if _count_processes(_init(info)) > processes:
                    note = f"\n[stopped: more than {processes} processes]\n"
                    break
            else:
                await asyncio.to_thread(process.wait)
        finally:
            loop.remove_reader(pipe)
            with process.stdout:  # Closed any sooner, it would end a writer by SIGPIPE and let the command go on.
                await _end(process, info)
    code = process.returncode
    return CommandResult(code if code >= 0 else 128 - code, output.text() + note, timed_out)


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
