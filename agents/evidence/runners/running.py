"""One run of one suite in the sandbox."""

import asyncio
import io
import os
import secrets
import shlex
from importlib.resources import files

from autodev.agents.digest import digest
from autodev.agents.evidence.results import Run, Suite
from autodev.agents.evidence.runners.names import Modules
from autodev.agents.evidence.runners.reading import read_run
from autodev.agents.sandbox import Sandbox
from autodev.agents.workspace import Checkout

_MOST_BYTES = 64 * 2**20  # For the output, and for all reports together.
_HOOKS = ("python/sitecustomize.py", "preload.cjs", "reporter.cjs", "shim.sh")


async def run_suite(sandbox: Sandbox, checkout: Checkout, suite: Suite, timeout: float) -> Run:
    paths = await checkout.files()
    bundle = f".autodev-{secrets.token_hex(8)}"  # A name that no commit can have prepared.
    result = await sandbox.run(checkout, _script(suite, bundle), timeout=timeout, max_output=_MOST_BYTES)
    content = await asyncio.to_thread(_take, checkout, bundle)
    reports = {}
    for record in content.split(b"\0")[1:]:
        name, _, report = record.partition(b"\n")
        path = os.fsdecode(name).removeprefix("./")
        # A committed report that was only touched says nothing about this run.
        if path not in paths or report != await checkout.mirror.read(checkout.commit, path, _MOST_BYTES):
            reports[path] = report
    run = await asyncio.to_thread(read_run, result, reports, Modules(paths, suite.folder))
    run.partial |= len(content) == _MOST_BYTES or len(result.output) >= _MOST_BYTES
    if not run.passed:
        run.excerpt = await asyncio.to_thread(digest, io.BytesIO(result.output.encode()), 7900)
    return run


def _script(suite: Suite, bundle: str) -> str:
    source = files("autodev.agents.evidence.hooks")
    values = {"folder": suite.folder, "command": suite.command, "reports": bundle, "limit": str(_MOST_BYTES)}
    texts = {hook: (source / hook.rpartition("/")[2]).read_text("utf-8") for hook in _HOOKS}
    return "\n".join(
        [
            # A fixed name, because the path shows in messages and can end up in a test's id.
            'hooks=/tmp/autodev-hooks; mkdir -p "$hooks/python" || exit 127',
            *(f"{name}={shlex.quote(value)}" for name, value in values.items()),
            *(f'printf %s {shlex.quote(text)} >"$hooks/{hook}"' for hook, text in texts.items()),
            (source / "run.sh").read_text("utf-8"),
        ]
    )


def _take(checkout: Checkout, name: str) -> bytes:
    path = checkout.path / name
    try:
        if path.is_symlink() or not path.is_file():
            return b""
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES)
        path.unlink()
    except OSError:
        return b""
    return content
