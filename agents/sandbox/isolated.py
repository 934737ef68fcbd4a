"""What the sandboxes that execute commands have in common, and how set-up extends them."""

import resource
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autodev.agents.sandbox.base import CommandResult, SandboxUnavailable
from autodev.agents.sandbox.base import Mount as Mount
from autodev.agents.sandbox_paths import WORKDIR
from autodev.agents.workspace import Checkout

HOME = "/tmp/home"
ENVIRONMENT = {"HOME": HOME, "USER": "autodev", "LANG": "C.UTF-8", "TERM": "dumb", "CI": "true", "NO_COLOR": "1"}


@dataclass(frozen=True)
class ProcessSpec:
    command: str
    timeout: float
    max_output: int = 30_000
    mounts: Sequence[Mount] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)


class Isolated(ABC):
    executes = True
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

    async def run(
        self,
        checkout: Checkout,
        command: str,
        *,
        timeout: float,
        max_output: int = 30_000,
        mounts: Sequence[Mount] = (),
    ) -> CommandResult:
        async with checkout.lock:
            return await self.execute(ProcessSpec(command, timeout, max_output, [*checkout_mounts(checkout), *mounts]))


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
