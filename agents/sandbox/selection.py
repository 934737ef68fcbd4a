"""Choose a sandbox, and find out at start-up whether it works here."""

import asyncio
import functools
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from autodev.agents.guards.credentials import find_credentials
from autodev.agents.sandbox import Isolated, Limits, Mode, Mount, NoSandbox, ProcessSpec, Sandbox, SandboxUnavailable
from autodev.agents.sandbox.bubblewrap import Bubblewrap, system_program
from autodev.agents.sandbox.container import Container
from autodev.agents.sandbox.host_folders import checked_mounts, find_host_folders

_PROBE = ProcessSpec("true", timeout=60, max_output=2000)
# A login for the sandbox's own loopback is a test's.
_WEB_LOGIN = r"(?i)https?://[^/\s]+@(?!localhost\b|127\.|\[::1\])[^/\s@]+(/|\s|$)"
_OR_NONE = "Or set AUTODEV_SANDBOX=none: AutoDev then runs no command and leaves testing to the repository's CI."
_NOT_LINUX = "bubblewrap needs Linux. On macOS or Windows, run AutoDev in a Linux virtual machine."
_NOT_INSTALLED = "bubblewrap is not installed. Install it: `apt install bubblewrap` or `dnf install bubblewrap`."
_NO_PRLIMIT = "prlimit, which sets the sandbox's limits, is not installed. Install util-linux."
_CURES = """\
- In Docker, start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined \
--security-opt systempaths=unconfined`.
- In Docker on a host with Ubuntu 24.04 or later, that is not enough. On the host, in AutoDev's source, run \
`sudo cp deploy/apparmor/autodev /etc/apparmor.d/ && sudo apparmor_parser -r /etc/apparmor.d/autodev`. \
Then add APPARMOR_PROFILE=autodev to .env for Docker Compose, or use `--security-opt apparmor=autodev`.
- On Ubuntu 24.04 or later without Docker, AppArmor is in the way: `apt install apparmor-profiles`, copy \
/usr/share/apparmor/extra-profiles/bwrap-userns-restrict to /etc/apparmor.d/ and `systemctl reload apparmor`.
- Elsewhere, allow unprivileged user namespaces: `sysctl user.max_user_namespaces` must be above 0."""


async def open_sandbox(
    mode: Mode,
    *,
    mounts: Sequence[Path] = (),
    env: Mapping[str, str] | None = None,
    limits: Limits | None = None,
    private: Sequence[Path] = (),
    image: str | None = None,
    overlays: bool = True,
) -> Sandbox:
    """Start a sandbox and try it, or raise `SandboxUnavailable`.

    `private` names what must never be readable inside: the data folder, a key file. `./.env` always is.
    `image` is the default for containers. Overlays are used where they work, unless `overlays` is off.
    """
    if mode == "none":
        return NoSandbox()
    _refuse_credentials(env or {})
    if mode == "bubblewrap":
        sandbox = await _open_bubblewrap(mounts, private, env or {}, limits or Limits())
    else:
        sandbox = await _open_container(mode, image, checked_mounts(mounts, private), env or {}, limits or Limits())
    sandbox.overlays = overlays and mode != "docker" and await _has_overlays(sandbox)
    return sandbox


def _refuse_credentials(env: Mapping[str, str]) -> None:
    for name, value in env.items():
        if re.search(_WEB_LOGIN, value) or any(find_credentials(value)):
            raise SandboxUnavailable(
                f"{name} in AUTODEV_SANDBOX_ENV holds a credential, which the model and repositories' code could read. "
                "Move it to AUTODEV_SETUP_CREDENTIALS: only set-up has a network to use it on."
            )


async def _open_bubblewrap(
    mounts: Sequence[Path], private: Sequence[Path], env: Mapping[str, str], limits: Limits
) -> Isolated:
    program = shutil.which("bwrap")
    if not (program and system_program("prlimit")):
        cause = _NOT_LINUX if sys.platform != "linux" else _NO_PRLIMIT if program else _NOT_INSTALLED
        raise SandboxUnavailable(f"{cause} {_OR_NONE}")
    flags, host = await asyncio.gather(
        asyncio.to_thread(_supported_flags, program), asyncio.to_thread(find_host_folders, mounts, private)
    )
    sandbox = Bubblewrap(program, flags, host, env, limits)
    result = await sandbox.execute(_PROBE)
    if result.exit_code:
        raise SandboxUnavailable(f"bubblewrap does not start here: {result.output.strip()}\n{_CURES}\n{_OR_NONE}")
    return sandbox


async def _open_container(
    mode: Mode, image: str | None, mounts: Sequence[Path], env: Mapping[str, str], limits: Limits
) -> Isolated:
    if not (program := shutil.which(mode)):
        raise SandboxUnavailable(f"{mode} is not installed. Install it, or choose another sandbox. {_OR_NONE}")
    if not image:
        raise SandboxUnavailable(f"The {mode} sandbox needs a default image. Name one that this machine has pulled.")
    # podman's default runtime, crun, refuses a host with both versions of cgroups.
    runtimes = [[], ["--runtime=runc"]] if mode == "podman" and shutil.which("runc") else [[]]
    for runtime in runtimes:
        sandbox = await Container([program, *runtime], image, mounts, env, limits).with_image(None)
        if not (result := await sandbox.execute(_PROBE)).exit_code:
            return sandbox
    cure = "The image needs /bin/sh. For podman, install runc."
    raise SandboxUnavailable(f"{mode} does not start {image} here: {result.output.strip()}\n{cure}\n{_OR_NONE}")


async def _has_overlays(sandbox: Isolated) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        spec = ProcessSpec("touch /probe/file", 60, mounts=[Mount(Path(folder), "/probe", "overlay")])
        return not (await sandbox.execute(spec)).exit_code


@functools.cache
def _supported_flags(program: str) -> set[str]:
    usage = subprocess.run([program, "--help"], capture_output=True, env={}, check=False).stdout
    return set(re.findall(r"--[a-z0-9-]+", usage.decode(errors="replace")))
