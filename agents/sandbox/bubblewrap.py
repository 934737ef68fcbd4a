"""The bubblewrap sandbox: what is mounted, and with which limits."""

import contextlib
import os
import resource
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from autodev.agents.sandbox.base import Limits, Result, SandboxUnavailable
from autodev.agents.sandbox.process import supervise
from autodev.agents.sandbox.toolchain import SYSTEM, SYSTEM_PATH, Toolchain
from autodev.agents.workspace import WORKDIR, Checkout

_HOME = "/tmp/home"
_SCRIPT = "/run/command"
_ENVIRONMENT = {"HOME": _HOME, "USER": "autodev", "LANG": "C.UTF-8", "TERM": "dumb", "CI": "true", "NO_COLOR": "1"}
_FILES = {
    "/etc/passwd": f"autodev:x:1000:1000::{_HOME}:/bin/sh\n",
    "/etc/group": "autodev:x:1000:\n",
    "/etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
}
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--hostname", "sandbox"),
    *("--cap-drop", "ALL", "--die-with-parent", "--new-session"),
)


class Bubblewrap:
    executes = True

    def __init__(
        self, program: str, flags: Collection[str], toolchain: Toolchain, env: Mapping[str, str], limits: Limits
    ) -> None:
        self._program = program
        self._flags = flags
        self._toolchain = toolchain
        self._limits = limits
        # bubblewrap itself gets no more than this, because its environment is readable inside at /proc/1/environ.
        self._env = {**_ENVIRONMENT, "PATH": toolchain.path, **env}

    async def run(self, checkout: Checkout, command: str, *, timeout: float, max_output: int = 30_000) -> Result:
        async with checkout.lock:
            # Before 0.12, bubblewrap follows a symlink at a mount point out onto the host.
            if (checkout.path / ".git").is_symlink() or not (checkout.path / ".git").is_file():
                raise SandboxUnavailable(f"The checkout at {checkout.path} is gone or damaged. Check it out again.")
            binds = ["--bind", str(checkout.path), WORKDIR]
            for inside, source in checkout.mounts.items():
                binds += ["--ro-bind", str(source), inside]
            return await self._execute(binds, command, timeout, max_output)

    async def probe(self) -> Result:
        return await self._execute(["--dir", WORKDIR], "true", timeout=30, max_output=2000)

    async def _execute(self, binds: Sequence[str], command: str, timeout: float, max_output: int) -> Result:
        with contextlib.ExitStack() as stack:
            # The command goes in as a file, since an argument is limited in length and cannot hold every byte.
            fds = {path: stack.enter_context(_open(text)) for path, text in {**_FILES, _SCRIPT: command}.items()}
            argv = [
                self._program,
                *_ISOLATION,
                *(["--disable-userns"] if "--disable-userns" in self._flags else []),
                *self._file_system(),
                *(argument for path, fd in fds.items() for argument in ("--file", str(fd), path)),
                *binds,
                *("--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORKDIR),
                *("--", *self._limited_shell(), _SCRIPT),
            ]
            return await supervise(
                argv,
                self._env,
                list(fds.values()),
                timeout=timeout,
                max_output=max_output,
                processes=self._limits.processes,
            )

    def _file_system(self) -> Iterator[str]:
        for folder in map(Path, SYSTEM):
            if folder.is_symlink():
                yield from ("--symlink", str(folder.readlink()), str(folder))
            elif folder.is_dir():
                yield from ("--ro-bind", str(folder), str(folder))
        yield from ("--proc", "/proc", "--dev", "/dev")
        size = ["--size", str(self._limits.tmp_size)] if "--size" in self._flags else []
        yield from (*size, "--tmpfs", "/dev/shm", *size, "--tmpfs", "/tmp", "--dir", _HOME)
        for path in self._toolchain.hidden:
            yield from ("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", os.devnull, str(path))
        for path in self._toolchain.readable:
            yield from ("--ro-bind", str(path), str(path))
        for path in filter(Path.is_dir, self._toolchain.hidden):
            yield from ("--remount-ro", str(path))

    def _limited_shell(self) -> Iterator[str]:
        limits = (
            ("data", resource.RLIMIT_DATA, self._limits.memory),  # A limit on address space would break Node.
            ("nproc", resource.RLIMIT_NPROC, self._limits.processes),
            ("fsize", resource.RLIMIT_FSIZE, self._limits.file_size),
            ("core", resource.RLIMIT_CORE, 0),
        )
        yield system_program("prlimit") or "prlimit"
        for name, kind, wanted in limits:
            ceiling = resource.getrlimit(kind)[1]
            yield f"--{name}={wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)}"
        yield system_program("bash") or "/bin/sh"


def system_program(name: str) -> str | None:
    return shutil.which(name, path=":".join(SYSTEM_PATH))


@contextlib.contextmanager
def _open(text: str) -> Iterator[int]:
    with tempfile.TemporaryFile() as file:
        os.pwrite(file.fileno(), text.encode(errors="replace"), 0)
        yield file.fileno()
