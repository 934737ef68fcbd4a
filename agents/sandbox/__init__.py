"""Run untrusted commands with no network, no credentials and only the checkout writable: what all sandboxes share."""

import resource
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from autodev.agents.sandbox_paths import WORKDIR
from autodev.agents.workspace import Checkout

Mode = Literal["bubblewrap", "podman", "docker", "none"]

HOME = "/tmp/home"
ENVIRONMENT = {"HOME": HOME, "USER": "autodev", "LANG": "C.UTF-8", "TERM": "dumb", "CI": "true", "NO_COLOR": "1"}


class SandboxUnavailable(Exception):
    """Commands cannot be run here. The message gives the cure."""


@dataclass(frozen=True)
class Limits:
    """What one command may use. Sizes are in bytes, `memory` is for each process, and `processes` counts threads."""

    memory: int = 4 * 2**30
    processes: int = 512
    file_size: int = 512 * 2**20
    tmp_size: int = 2**30


@dataclass(frozen=True)
class CommandResult:
    """How a command ended. After a signal, at its time-out too, `exit_code` is 128 plus the signal."""

    exit_code: int
    output: str
    timed_out: bool


@dataclass(frozen=True)
class Mount:
    """A host's path in the sandbox. Writes to `overlay`, and to `empty`, which has no source, last one command."""

    source: Path
    target: str
    kind: Literal["read", "write", "overlay", "empty"] = "read"


@dataclass(frozen=True)
class ProcessSpec:
    command: str
    timeout: float
    max_output: int = 30_000
    mounts: Sequence[Mount] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)


class Sandbox(ABC):
    executes = True

    async def run(
        self,
        checkout: Checkout,
        command: str,
        *,
        timeout: float,
        max_output: int = 30_000,
        mounts: Sequence[Mount] = (),
    ) -> CommandResult:
        """Run a shell command in the checkout. However the call ends, nothing that it started is left alive."""
        return await self._run(checkout, ProcessSpec(command, timeout, max_output, mounts))

    def without_services(self) -> "Sandbox":
        """This sandbox for commands that need none of the project's servers, such as linters."""
        return self

    def as_seen_inside(self, content: bytes) -> bytes:
        """What a command wrote to a file, with the paths that it would have in any sandbox."""
        return content

    @abstractmethod
    async def _run(self, checkout: Checkout, spec: ProcessSpec) -> CommandResult: ...


class NoSandbox(Sandbox):
    """Mode `none`. It raises, so that what was never run cannot be mistaken for a command that failed."""

    executes = False

    async def _run(self, checkout: Checkout, spec: ProcessSpec) -> CommandResult:
        raise SandboxUnavailable("The sandbox mode is `none`, so no command is run. Set AUTODEV_SANDBOX=bubblewrap.")


class Isolated(Sandbox):
    overlays = False
    image: str | None = None  # The id of a container's image. Without one, commands use this machine's programs.

    @abstractmethod
    async def execute(self, spec: ProcessSpec) -> CommandResult:
        """Run with just the spec's mounts. Whoever mounts a checkout must hold its lock."""

    async def with_image(self, image: str | None) -> "Isolated":
        """This sandbox with that image, or with what the name of its default stands for now."""
        return self

    def may_mount(self, folder: Path) -> bool:
        """Whether a toolchain of this machine can be used inside."""
        return False

    async def _run(self, checkout: Checkout, spec: ProcessSpec) -> CommandResult:
        async with checkout.lock:
            return await self.execute(replace(spec, mounts=[*checkout_mounts(checkout), *spec.mounts]))


def checkout_mounts(checkout: Checkout) -> list[Mount]:
    # Before 0.12, bubblewrap follows a symlink at a mount point out onto the host.
    if (checkout.path / ".git").is_symlink() or not (checkout.path / ".git").is_file():
        raise SandboxUnavailable(f"The checkout at {checkout.path} is gone or damaged. Check it out again.")
    return [Mount(checkout.path, WORKDIR, "write"), *(Mount(path, inside) for inside, path in checkout.mounts.items())]


def exports(env: Mapping[str, str]) -> str:
    return "".join(f"export {shlex.quote(f'{name}={value}')}; " for name, value in env.items())


def within_hard_limit(kind: int, wanted: int) -> int:
    """A resource limit, lowered to the service's own hard limit, which no child may exceed."""
    ceiling = resource.getrlimit(kind)[1]
    return wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)


class Output:
    """Keeps both ends of an output of any length."""

    def __init__(self, limit: int) -> None:
        self._head_limit = limit // 3  # Test runners and compilers put their verdict last.
        self._tail_limit = limit - self._head_limit
        self._head, self._tail = bytearray(), bytearray()
        self._cut = 0

    def add(self, chunk: bytes) -> None:
        room = self._head_limit - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        excess = max(0, len(self._tail) - self._tail_limit)
        del self._tail[:excess]
        self._cut += excess

    def text(self) -> str:
        note = f"\n[... {self._cut:,} bytes of output cut ...]\n" if self._cut else ""
        return (self._head + note.encode() + self._tail).decode(errors="replace")
