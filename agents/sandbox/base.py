"""What every sandbox offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from autodev.agents.workspace import Checkout

Mode = Literal["bubblewrap", "podman", "docker", "none"]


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
    seconds: float


@dataclass(frozen=True)
class Mount:
    """A host's path in the sandbox. Writes to `overlay`, and to `empty`, which has no source, last one command."""

    source: Path
    target: str
    kind: Literal["read", "write", "overlay", "empty"] = "read"


class Sandbox(Protocol):
    @property
    def executes(self) -> bool: ...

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
        ...


class NoSandbox:
    """Mode `none`. It raises, so that what was never run cannot be mistaken for a command that failed."""

    executes = False

    async def run(
        self,
        checkout: Checkout,
        command: str,
        *,
        timeout: float,
        max_output: int = 30_000,
        mounts: Sequence[Mount] = (),
    ) -> CommandResult:
        raise SandboxUnavailable("The sandbox mode is `none`, so no command is run. Set AUTODEV_SANDBOX=bubblewrap.")
