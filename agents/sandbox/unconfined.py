"""Run commands with no isolation, for a machine that is thrown away afterwards. No setting can choose this.

Commands expect the checkout and the dependencies at fixed paths, and nothing can be mounted here. So those folders are
moved below one root while a command runs, and paths are translated on the way in and out.
"""

import asyncio
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from autodev.agents.sandbox import (
    ENVIRONMENT,
    HOME,
    CommandResult,
    Isolated,
    Mount,
    Output,
    ProcessSpec,
    SandboxUnavailable,
)
from autodev.agents.sandbox.host_folders import find_host_folders
from autodev.agents.sandbox_paths import DEPS, WORKDIR
from autodev.agents.workspace.folders import delete

_OWN_FILES = "/tmp/autodev-"  # Other paths in /tmp may be a toolchain's.
_IN_PLACE = (f"{WORKDIR}/.git", "/mirror", "/etc/passwd")


class Unconfined(Isolated):
    """Commands get a clean environment and fresh scratch folders, and can reach all that this process can."""

    def __init__(self, root: Path, mounts: Sequence[Path], env: Mapping[str, str]) -> None:
        self._root = root.resolve()
        if not re.fullmatch(r"[\w./-]+", str(self._root), re.ASCII):
            raise SandboxUnavailable(f"Tests cannot run in {root} without bubblewrap: the path needs quoting.")
        self.image = str(self._root)  # What set-up installs holds this path, so it fits no other root.
        self._env = {**ENVIRONMENT, "TMPDIR": f"{self._root}/tmp", "PATH": find_host_folders(mounts, ()).path, **env}
        self._one_at_a_time = asyncio.Lock()

    def may_mount(self, folder: Path) -> bool:
        return True

    async def execute(self, spec: ProcessSpec) -> CommandResult:
        async with self._one_at_a_time:
            with contextlib.ExitStack() as undo:
                for name in ("tmp", "git", "aside"):
                    delete(self._root / name)
                for path in (HOME, "/aside"):
                    self._at(path).mkdir(parents=True)
                places = {path: str(self._at(path)) for path in (WORKDIR, DEPS, HOME)}
                for mount in spec.mounts:
                    places |= self._provide(mount, undo)
                env = {name: self._translated(value, places) for name, value in {**self._env, **spec.env}.items()}
                return await self._run_script(self._translated(spec.command, places), env, spec)

    def _at(self, path: str) -> Path:
        return self._root / path.lstrip("/")

    def _provide(self, mount: Mount, undo: contextlib.ExitStack) -> dict[str, str]:
        """Stand in for a mount. Returns what its path must be translated to, if to anything new."""
        if mount.target in _IN_PLACE or mount.target == str(mount.source):
            return {}
        if mount.target == "/git":  # Where the checkout's `.git` file points.
            self._at(mount.target).symlink_to(mount.source)
            return {}
        if not f"{mount.target}/".startswith((f"{WORKDIR}/", f"{DEPS}/")):
            return {mount.target: str(mount.source)}
        target, aside = self._at(mount.target), Path(tempfile.mkdtemp(dir=self._at("/aside")))
        if os.path.lexists(target):
            undo.enter_context(_moved(target, aside / "covered"))
        source = mount.source
        if mount.kind == "empty":
            (source := aside / "empty").mkdir()
        elif source == Path(os.devnull):
            (source := aside / "empty").touch()
        undo.enter_context(_moved(source, target))
        return {}

    def _translated(self, text: str, places: Mapping[str, str]) -> str:
        whole_paths = "|".join(map(re.escape, places))
        pattern = rf"(?<![\w.}})~-])(?:(?:{whole_paths})(?![\w.-])|{_OWN_FILES}(?:hooks|services)|/tmp(?= ))"
        return re.sub(pattern, lambda found: places.get(found[0]) or str(self._at(found[0])), text)

    def as_seen_inside(self, content: bytes) -> bytes:
        return content.replace(os.fsencode(f"{self._root}/"), b"/")

    async def _run_script(self, script: str, env: Mapping[str, str], spec: ProcessSpec) -> CommandResult:
        (file := self._at("/aside/command")).write_text(script, errors="replace")
        folder = self._at(WORKDIR) if self._at(WORKDIR).is_dir() else self._at(HOME)
        with tempfile.TemporaryFile() as printed:  # A pipe would stay open for as long as any server lives.
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", Path(__file__).with_name("reaper.py")),
                *(shutil.which("bash") or "/bin/sh", file),
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=printed,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            try:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(process.communicate(json.dumps(env).encode()), spec.timeout)
                timed_out = process.returncode is None
            finally:
                with contextlib.suppress(ProcessLookupError):
                    process.terminate()
                code = await process.wait()
            output = Output(spec.max_output)
            printed.seek(0)
            while lines := printed.readlines(2**20):
                output.add(self.as_seen_inside(b"".join(lines)))
        return CommandResult(code if code >= 0 else 128 - code, output.text(), timed_out)


@contextlib.contextmanager
def _moved(source: Path, target: Path) -> Iterator[None]:
    """A link would not do, since runners resolve it, and set-up stores the paths that it sees."""
    shutil.move(source, target)
    try:
        yield
    finally:
        if os.path.lexists(target):
            shutil.move(target, source)
