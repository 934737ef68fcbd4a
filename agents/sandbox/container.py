"""The container sandbox: one podman or docker container for each command."""

import asyncio
import contextlib
import copy
import math
import os
import resource
import shlex
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from autodev.agents.sandbox import (
    ENVIRONMENT,
    HOME,
    CommandResult,
    Isolated,
    Limits,
    Mount,
    Output,
    ProcessSpec,
    SandboxUnavailable,
    exports,
    within_hard_limit,
)
from autodev.agents.sandbox_paths import WORKDIR

_CLIENT_SETTINGS = ("PATH", "HOME", "USER", "TMPDIR", "XDG_", "DBUS_", "DOCKER_", "CONTAINER")
_GRACE = 20
_ISOLATION = (
    *("--rm", "--interactive", "--pull=never", "--log-driver=none", "--label=autodev", "--hostname=sandbox"),
    *("--network=none", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--entrypoint=/bin/sh"),
)
# Killing the client would leave the container running. So the first process lives only as long as its standard input,
# which the kernel closes however the service ends. The script comes that way too, to keep credentials off the disk.
_INIT = f"""
mkdir -p {HOME} && head -c "$0" >/tmp/.command || exit 125
exec 3<&0
cat <&3 >/dev/null & lifeline=$!
{{ "$(command -v bash || echo sh)" /tmp/.command </dev/null 3<&- 2>&1; echo $? >/dev/shm/.status; kill $lifeline; }} &
wait $lifeline 2>/dev/null
read status 2>/dev/null </dev/shm/.status
exit "${{status:-137}}"
"""


class Container(Isolated):
    def __init__(
        self, client: Sequence[str], image: str, mounts: Sequence[Path], env: Mapping[str, str], limits: Limits
    ) -> None:
        self._client = client
        self._name = Path(client[0]).name
        self._default_image = image
        self._mounts = [Mount(path, str(path)) for path in mounts]
        bins = "".join(f"{shlex.quote(str(path / 'bin'))}:" for path in mounts if (path / "bin").is_dir())
        self._prelude = f"PATH={bins}$PATH; {exports({**ENVIRONMENT, **env})}"
        self._limits = limits

    async def with_image(self, image: str | None) -> Isolated:
        """Use an image that this machine has. None is pulled: a repository must not choose what is downloaded."""
        name = image or self._default_image
        code, answer = await self._ask("image", "inspect", "--format={{.Id}}", "--", name)
        if code or not answer:
            cure = f"Its operator can fetch it: `{self._name} pull {name}`"
            raise SandboxUnavailable(f"This AutoDev cannot find the image {name}. {cure}. {answer[-300:]}")
        chosen = copy.copy(self)
        chosen.image = answer.split()[-1]
        return chosen

    async def execute(self, spec: ProcessSpec) -> CommandResult:
        name, output = f"autodev-{uuid.uuid4().hex}", Output(spec.max_output)
        script = f"{self._prelude}{exports(spec.env)}{spec.command}".encode(errors="replace")
        image = self.image or self._default_image
        process = await self._start("run", f"--name={name}", *self._options(spec), image, "-c", _INIT, str(len(script)))
        assert process.stdin
        process.stdin.write(script)
        reading = asyncio.create_task(_read(process, output))
        try:
            timed_out = not (await asyncio.wait([reading], timeout=spec.timeout))[0]
        finally:
            process.stdin.close()
            await asyncio.wait([reading], timeout=_GRACE)
            if process.returncode is None or process.returncode < 0:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                await self._ask("rm", "--force", name)
        code = await reading
        code = 137 if timed_out else code if code >= 0 else 128 - code
        return CommandResult(code, output.text(), timed_out)

    def _options(self, spec: ProcessSpec) -> Iterator[str]:
        limits = self._limits
        yield from (*_ISOLATION, f"--workdir={WORKDIR}", f"--user={os.getuid()}:{os.getgid()}")
        yield from (f"--memory={limits.memory}", f"--pids-limit={limits.processes}", f"--shm-size={limits.tmp_size}")
        for name, kind, wanted in (
            ("fsize", resource.RLIMIT_FSIZE, limits.file_size),
            ("core", resource.RLIMIT_CORE, 0),
            # The engine's defaults for these two are refused where they exceed the service's own.
            ("nofile", resource.RLIMIT_NOFILE, 65536),
            ("nproc", resource.RLIMIT_NPROC, 32768),
        ):
            limit = within_hard_limit(kind, wanted)
            yield f"--ulimit={name}={limit}:{limit}"
        if self._name == "podman":
            yield from ("--http-proxy=false", "--image-volume=ignore", "--read-only-tmpfs=false")
            yield f"--timeout={math.ceil(spec.timeout) + _GRACE}"
            yield from ["--userns=keep-id"] if os.getuid() else []
        empty = ["/tmp", *([] if any(mount.target == WORKDIR for mount in spec.mounts) else [WORKDIR])]
        for mount in (*(Mount(Path(), target, "empty") for target in empty), *self._mounts, *spec.mounts):
            if mount.kind == "empty":
                yield f"--tmpfs={mount.target}:rw,exec,mode=1777,size={limits.tmp_size}"
            else:
                option = {"read": "ro", "write": "rw", "overlay": "O"}[mount.kind]
                yield f"--volume={mount.source}:{mount.target}:{option}"

    async def _start(self, *arguments: str) -> asyncio.subprocess.Process:
        return await asyncio.create_subprocess_exec(
            *self._client,
            *arguments,
            env={name: value for name, value in os.environ.items() if name.startswith(_CLIENT_SETTINGS)},
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )

    async def _ask(self, *arguments: str) -> tuple[int | None, str]:
        process = await self._start(*arguments)
        answer, _ = await process.communicate(b"")
        return process.returncode, answer.decode(errors="replace").strip()


async def _read(process: asyncio.subprocess.Process, output: Output) -> int:
    assert process.stdout
    while chunk := await process.stdout.read(2**16):
        output.add(chunk)
    return await process.wait()
