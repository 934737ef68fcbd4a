"""Tools that change files: the shell, and three that work out the whole change first and parse the result."""

import asyncio
import json
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import yaml
from pydantic import Field

from autodev.agents.languages import every
from autodev.agents.tools import editing, patching, paths
from autodev.agents.tools.base import Tool, ToolContext, ToolError
from autodev.agents.workspace.diff import REPLACEMENT

MAX_PRINTED = 12_000
GARBLED = (
    "[It now holds U+FFFD, which read_file shows for a byte that is not UTF-8. If you copied that from another file, "
    "the letter is lost here: copy or move that file itself, and then edit it.]"
)


class Shell(Tool):
    """Run a shell command at the repository's root, with no network and no input. Each call starts afresh: only files
    in the repository last. git can show status, diffs and history, but cannot stage, stash or commit. Long output
    loses its middle, so filter it with grep or tail; the exit status is then the filter's, so read the result."""

    name = "shell"
    writes = True
    command: str = Field(min_length=1, max_length=30_000, pattern=r"^[^\x00]*$")
    timeout: int = Field(120, ge=1, le=900, description="Seconds")

    @classmethod
    def available(cls, context: ToolContext) -> bool:
        return context.sandbox.executes

    async def run(self, context: ToolContext) -> str:
        ran = await context.sandbox.run(context.checkout, self.command, timeout=self.timeout, max_output=MAX_PRINTED)
        if ran.timed_out:
            raise ToolError(f"{ran.output}\n[Stopped after {self.timeout} s. Run less at once, or raise the timeout.]")
        report = f"{ran.output.rstrip()}\n[Exit status {ran.exit_code}]".lstrip("\n")
        if ran.exit_code:
            raise ToolError(report)
        return report


class EditFile(Tool):
    """Replace one piece of a file. `old` must occur once, unless `all` is set; small differences in white space
    are forgiven."""

    name = "edit_file"
    writes = True
    path: str
    old: str = Field(description="The text as it stands, without line numbers: just enough to be unique")
    new: str
    all: bool = Field(False, description="Replace every place where `old` stands exactly, as for a new name")

    async def run(self, context: ToolContext) -> str:
        file = paths.writable(context, self.path)
        before = paths.text_content(file, self.path)
        after = await asyncio.to_thread(editing.replace, before, self.old, self.new, everywhere=self.all)
        file.write_bytes(after)
        places = len(editing.places_of(editing.decode(before), self.old))
        report, sound = await _report(
            f"Edited {places} places in" if places > 1 else "Edited", self.path, before, after
        )
        as_asked = sound and self.old in editing.decode(before)
        return report if as_asked else f"{report}\n{_changed_lines(before, after)}"


class WriteFile(Tool):
    """Create a file and its folders, or replace all of a file. To change part of one, use edit_file."""

    name = "write_file"
    writes = True
    path: str
    content: str

    async def run(self, context: ToolContext) -> str:
        file = paths.writable(context, self.path)
        before = paths.text_content(file, self.path) if file.exists() else None
        after = await asyncio.to_thread(editing.rewrite, before, self.content) if before else self.content.encode()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(after)
        return (await _report("Created" if before is None else "Replaced", self.path, before, after))[0]


@dataclass(frozen=True)
class _Entry:
    """What is to stand at a path: nothing, if `data` is None."""

    data: bytes | None
    mode: int | None = None


class ApplyPatch(Tool):
    """Change, add, delete or move several files at once: all of the patch applies, or none of it. Takes a unified
    diff (line numbers may be wrong), or `*** Begin Patch` ... `*** End Patch` around sections headed
    `*** Add File: PATH`, `*** Delete File: PATH` or `*** Update File: PATH` (then optionally `*** Move to: PATH`).
    Hunks start with `@@`, and their lines with a space, - or +."""

    name = "apply_patch"
    writes = True
    patch: str

    def subject(self) -> str:
        return ", ".join(file.target or file.source or "" for file in patching.parse(self.patch))

    async def run(self, context: ToolContext) -> str:
        staged: dict[Path, _Entry] = {}
        report = []
        for file in patching.parse(self.patch):
            try:
                report.append(await _stage(context, file, staged))
            except ToolError as error:
                raise ToolError(f"Nothing was changed. {file.source or file.target}: {error}") from None
        _write_all(staged)
        return "\n".join(report)


async def _stage(context: ToolContext, patch: patching.FilePatch, staged: dict[Path, _Entry]) -> str:
    entry = _Entry(b"", 0o755 if patch.executable else None)
    if patch.source is not None:
        source = paths.writable(context, patch.source, follow=patch.source == patch.target)
        if source.is_symlink() and patch.target is not None:
            raise ToolError("A symlink cannot be moved by a patch.")
        if source in staged:
            entry = staged[source]
        elif not source.is_symlink():
            read = paths.text_content if patch.hunks else paths.content
            entry = _Entry(read(source, patch.source), source.stat().st_mode)
        staged[source] = _Entry(None)
    if entry.data is None:
        raise ToolError("This patch has already removed the file.")
    if patch.target is None:
        return f"Deleted {patch.source}."
    target = paths.writable(context, patch.target)
    if staged[target].data is not None if target in staged else target.exists():
        raise ToolError(f"{patch.target} already exists.")
    after = await asyncio.to_thread(patching.apply, entry.data, patch.hunks) if patch.hunks else entry.data
    staged[target] = _Entry(after, entry.mode)
    verb = {None: "Created", patch.target: "Edited"}.get(patch.source, f"Moved {patch.source} to")
    return (await _report(verb, patch.target, entry.data, after))[0]


def _write_all(staged: dict[Path, _Entry]) -> None:
    undo: dict[Path, _Entry] = {}
    try:
        # Removals come last: they are the least likely to fail, and a symlink's cannot be undone.
        for file, entry in sorted(staged.items(), key=lambda item: item[1].data is None):
            if not file.is_symlink():
                undo[file] = _Entry(file.read_bytes(), file.stat().st_mode) if file.is_file() else _Entry(None)
            _write(file, entry)
    except OSError as error:
        for file, entry in undo.items():
            if (file.read_bytes() if file.is_file() else None) != entry.data:
                _write(file, entry)
        raise ToolError(f"Nothing was changed. A file could not be written: {error.strerror}.") from None


def _write(file: Path, entry: _Entry) -> None:
    if entry.data is None:
        file.unlink(missing_ok=True)
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(entry.data)
    if entry.mode is not None:
        file.chmod(entry.mode)


async def _report(verb: str, name: str, before: bytes | None, after: bytes) -> tuple[str, bool]:
    """What the model is told of a write, and whether the file came out sound."""
    error = await asyncio.to_thread(new_syntax_error, name, before, after)
    report = f"{verb} {name}, which now has a syntax error: {error}" if error else f"{verb} {name}."
    garbled = REPLACEMENT.encode() in after and REPLACEMENT.encode() not in (before or b"")
    return f"{report}\n{GARBLED}" if garbled else report, not (error or garbled)


def _changed_lines(before: bytes, after: bytes) -> str:
    """The lines to show when an edit may not have landed as meant, so that the model need not read the file."""
    old, new = (editing.split_lines(editing.decode(data)) for data in (before, after))
    first = _same_at_start(old, new)
    last = len(new) - _same_at_start(old[first:][::-1], new[first:][::-1])
    first = max(first - 2, 0)
    return editing.numbered(new[first : min(last + 2, first + 30)], first + 1, width=200)


def _same_at_start(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (was, now) in pairs if was != now), min(len(old), len(new)))


def _parse_yaml(data: bytes) -> object:
    # Events, not values: custom tags pass, and aliases are not expanded.
    return list(yaml.parse(data, yaml.SafeLoader))


PARSERS: dict[str, Callable[[bytes], object]] = {
    **{f".{suffix}": parser for suffix, parser in every(lambda language: language.parsers.items())},
    ".json": json.loads,
    ".toml": lambda data: tomllib.loads(data.decode()),
    ".yml": _parse_yaml,
    ".yaml": _parse_yaml,
}


def new_syntax_error(path: str, before: bytes | None, after: bytes) -> str | None:
    """The syntax error that an edit has caused. A file that did not parse before, such as a template, has none."""
    parser = PARSERS.get(PurePosixPath(path).suffix)
    if parser is None or (before and _parse_error(parser, before)):
        return None
    return _parse_error(parser, after)


def _parse_error(parser: Callable[[bytes], object], data: bytes) -> str | None:
    try:
        parser(data)
    except SyntaxError as error:
        return f"line {error.lineno}: {error.msg}"
    except (ValueError, yaml.YAMLError, RecursionError, MemoryError) as error:
        return " ".join(str(error).split())[:300] or "nested too deeply"
    return None
