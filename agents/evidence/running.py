"""Run a test command as it is in the sandbox, and find out what became of each test."""

import asyncio
import io
import os
import posixpath
import secrets
import shlex
from pathlib import Path

from autodev.agents.digest import digest
from autodev.agents.evidence.reading import read_run
from autodev.agents.evidence.results import Suite, SuiteRun
from autodev.agents.languages import every
from autodev.agents.languages.base.results import DottedNames
from autodev.agents.sandbox import Sandbox
from autodev.agents.workspace import Checkout

_MOST_BYTES = 64 * 2**20  # For the output, and for all reports together.
# Stands in for a program on PATH, to add what an environment variable cannot.
_SHIM = """#!/bin/sh
hooks=${0%/bin/*}
program=$(PATH=${PATH#*"$hooks/bin:"} command -v "${0##*/}")
{code}
exec "$program" "$@"
"""


async def run_suite(sandbox: Sandbox, checkout: Checkout, suite: Suite, timeout: float) -> SuiteRun:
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
    run = await asyncio.to_thread(read_run, result, reports, DottedNames(paths, suite.folder))
    run.partial |= len(content) == _MOST_BYTES or len(result.output) >= _MOST_BYTES
    if not run.passed:
        run.excerpt = await asyncio.to_thread(digest, io.BytesIO(result.output.encode()), 7900)
    return run


def _script(suite: Suite, bundle: str) -> str:
    """Put every language's hooks in place, and hand over to `run.sh`."""
    variables = every(lambda language: language.runner.variables.items())
    exports = "; ".join(f'export {name}="{value}"' for name, value in variables)
    values = {"folder": suite.folder, "command": suite.command, "reports": bundle, "exports": exports}
    # A fixed name, because the path shows in messages and can end up in a test's id.
    lines = [f'hooks=/tmp/autodev-hooks; limit={_MOST_BYTES}; mkdir -p "$hooks/bin" "$hooks/results" || exit 127']
    lines += [f"{name}={shlex.quote(value)}" for name, value in values.items()]
    for name, file in every(lambda language: language.runner.hook_files.items()):
        lines.append(f'mkdir -p "$hooks/{posixpath.dirname(name)}"; {_write(name, file.read_text("utf-8"))}')
    for name, code in every(lambda language: language.runner.shims.items()):
        shim = _write(f"bin/{name}", _SHIM.replace("{code}", code))
        lines.append(f'if command -v {name} >/dev/null; then {shim}; chmod +x "$hooks/bin/{name}"; fi')
    return "\n".join([*lines, Path(__file__).with_name("run.sh").read_text("utf-8")])


def _write(name: str, text: str) -> str:
    return f'printf %s {shlex.quote(text)} >"$hooks/{name}"'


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
