"""Choose a sandbox, and find out at start-up whether it works here."""

import asyncio
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from autodev.agents.sandbox.base import Limits, Mode, NoSandbox, Sandbox, SandboxUnavailable
from autodev.agents.sandbox.bubblewrap import Bubblewrap, system_program
from autodev.agents.sandbox.toolchain import find_toolchain

_OR_NONE = "Or set AUTODEV_SANDBOX=none: AutoDev then runs no command and leaves testing to the repository's CI."
_NOT_LINUX = "bubblewrap needs Linux. On macOS or Windows, run AutoDev in a Linux virtual machine."
_NOT_INSTALLED = "bubblewrap is not installed. Install it: `apt install bubblewrap` or `dnf install bubblewrap`."
_NO_PRLIMIT = "prlimit, which sets the sandbox's limits, is not installed. Install util-linux."
_CURES = """\
- In Docker, start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined \
--security-opt systempaths=unconfined`.
- On Ubuntu 24.04 or later, AppArmor is in the way: `apt install apparmor-profiles`, copy \
/usr/share/apparmor/extra-profiles/bwrap-userns-restrict to /etc/apparmor.d/ and `systemctl reload apparmor`.
- Elsewhere, allow unprivileged user namespaces: `sysctl user.max_user_namespaces` must be above 0."""


async def open_sandbox(
    mode: Mode,
    *,
    mounts: Sequence[Path] = (),
    env: Mapping[str, str] | None = None,
    limits: Limits | None = None,
    private: Sequence[Path] = (),
) -> Sandbox:
    """`private` names what must never be readable inside: the data folder, a key file. `./.env` always is."""
    if mode == "none":
        return NoSandbox()
    program = _find_bubblewrap()
    flags, toolchain = await asyncio.gather(
        asyncio.to_thread(_supported_flags, program), asyncio.to_thread(find_toolchain, mounts, private)
    )
    sandbox = Bubblewrap(program, flags, toolchain, env or {}, limits or Limits())
    result = await sandbox.probe()
    if result.exit_code:
        raise SandboxUnavailable(f"bubblewrap does not start here: {result.output.strip()}\n{_CURES}\n{_OR_NONE}")
    return sandbox


def _find_bubblewrap() -> str:
    program = shutil.which("bwrap")
    if program and system_program("prlimit"):
        return program
    cause = _NOT_LINUX if sys.platform != "linux" else _NO_PRLIMIT if program else _NOT_INSTALLED
    raise SandboxUnavailable(f"{cause} {_OR_NONE}")


def _supported_flags(program: str) -> set[str]:
    usage = subprocess.run([program, "--help"], capture_output=True, env={}, check=False).stdout
    return set(re.findall(r"--[a-z0-9-]+", usage.decode(errors="replace")))
