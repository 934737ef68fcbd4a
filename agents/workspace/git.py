"""Run git with none of the configuration that the host, the user or a repository's files could supply."""

import asyncio
import contextlib
import functools
import os
import re
import signal
import tempfile
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

FILE, EXECUTABLE, SYMLINK, GITLINK = "100644", "100755", "120000", "160000"
OBJECT_ID = re.compile(r"[0-9a-f]{40}")
LARGEST_ANSWER = 2 * 2**20

# These outrank every .gitattributes, so a change cannot hide its lines from the diff or disguise conflict markers.
ATTRIBUTES = b"* !diff !ident !working-tree-encoding !conflict-marker-size\n"

_LIST = ("ls-tree", "-rtz", "--end-of-options")
_BLOB_HEADER = re.compile(rb"(\d+) blob (\w+)")
_CONFIG = {
    "core.hooksPath": os.devnull,
    "core.attributesFile": os.devnull,
    "core.excludesFile": os.devnull,
    "core.fsmonitor": "",  # Before git 2.36, "false" would be the name of a command.
    "core.quotePath": "false",
    "core.abbrev": "12",  # Appears in conflict markers, which must not depend on the size of the mirror.
    "core.bigFileThreshold": "16m",
    "gc.auto": "0",  # Checkouts borrow the mirror's objects, so nothing may prune them.
    "maintenance.auto": "false",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "120",
}
_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ALLOW_PROTOCOL": "file:http:https",
    "GIT_COMMITTER_NAME": "AutoDev",
    "GIT_COMMITTER_EMAIL": "autodev@localhost",
}


class GitError(Exception):
    """git refused or failed. The message holds what it said."""


@dataclass(frozen=True)
class Answers:
    """What git has said of the objects of one mirror and its checkouts. All mirrors share the `cache`."""

    mirror: Path
    cache: MutableMapping[tuple[object, ...], bytes]

    def recall(self, *question: object) -> bytes | None:
        return self.cache.get((self.mirror, *question)) if self.mirror.exists() else None

    def note(self, answer: bytes, *question: object) -> None:
        if len(answer) < LARGEST_ANSWER:
            self.cache[self.mirror, *question] = answer


@dataclass(frozen=True)
class Git:
    """A way to call git on one repository. With no `git_dir`, git looks for the repository from `cwd`."""

    cwd: Path
    git_dir: Path | None = None
    work_tree: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    config: Mapping[str, str] = field(default_factory=dict, repr=False)
    pass_fds: Sequence[int] = ()
    answers: Answers | None = field(default=None, repr=False)

    async def run(self, *args: str, stdin: bytes = b"", ok: Sequence[int] = (0,)) -> bytes:
        places = {"--git-dir": self.git_dir, "--work-tree": self.work_tree}
        try:
            process = await asyncio.create_subprocess_exec(
                "git",
                *(f"{option}={path}" for option, path in places.items() if path),
                *args,
                cwd=self.cwd,
                env=self._environment(),
                stdin=asyncio.subprocess.PIPE if stdin else asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                pass_fds=self.pass_fds,
                start_new_session=True,
            )
        except OSError as error:
            raise GitError(f"git could not start: {error}") from error
        try:
            output, errors = await process.communicate(stdin or None)
        except asyncio.CancelledError:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.communicate()
            raise
        if process.returncode not in ok:
            raise GitError(f"git {args[0]} failed: {(errors or output)[-2000:].decode(errors='replace').strip()}")
        return output

    async def text(self, *args: str, stdin: bytes = b"", ok: Sequence[int] = (0,)) -> str:
        return (await self.run(*args, stdin=stdin, ok=ok)).decode(errors="replace").strip()

    async def records(self, *args: str, stdin: bytes = b"") -> list[str]:
        """The output of a command that was given `-z`."""
        return split_records(await self.run(*args, stdin=stdin))

    async def about(self, names: Sequence[str], *args: str, stdin: bytes = b"") -> bytes:
        """Run a query about objects. If they are named by their ids, the answer cannot change and is remembered."""
        if not (self.answers and all(map(OBJECT_ID.fullmatch, names))):
            return await self.run(*args, stdin=stdin)
        if (answer := self.answers.recall(stdin, *args)) is None:
            answer = await self.run(*args, stdin=stdin)
            self.answers.note(answer, stdin, *args)
        return answer

    def known_tree(self, commit: str) -> str | None:
        """The tree of a commit that this process has fetched."""
        tree = self.answers and self.answers.recall(commit)
        return tree.decode() if tree else None

    async def listing(self, tree: str) -> bytes:
        """A record `MODE TYPE ID<tab>PATH` for each file and folder of a tree or a commit."""
        tree = self.known_tree(tree) or tree
        return await self.about([tree], *_LIST, tree)

    async def blobs(self, tree: str) -> dict[str, str]:
        """The object id of each file and submodule of a tree or a commit, by its path."""
        listing = await self.listing(tree)
        return dict((_blobs if len(listing) < LARGEST_ANSWER else _blobs.__wrapped__)(listing))

    async def file(self, tree: str, path: str) -> tuple[str, str] | None:
        """The mode and the blob of a file or a symlink. A tree is not listed in full just for this."""
        listed = self.answers and self.answers.recall(b"", *_LIST, self.known_tree(tree) or tree)
        listed = listed or await self.about([tree], "ls-tree", "-z", "--end-of-options", tree, f":(literal){path}")
        # By the name first: a search that starts at each record's header takes twenty times as long.
        name, end = b"\t%b\0" % os.fsencode(path), 0
        while (end := listed.find(name, end + 1)) > 0:
            if found := _BLOB_HEADER.fullmatch(listed, listed.rfind(b"\0", 0, end) + 1, end):
                return found[1].decode(), found[2].decode()
        return None

    async def sizes(self, blobs: Iterable[str]) -> dict[str, int]:
        ids = list(set(blobs))
        if not ids:
            return {}
        sizes = await self.text("cat-file", "--batch-check=%(objectsize)", stdin="\n".join(ids).encode())
        if "missing" in sizes:
            raise GitError("an object is missing from the repository")
        return dict(zip(ids, map(int, sizes.split()), strict=True))

    async def contents(self, blobs: Iterable[str]) -> dict[str, bytes]:
        ids = list(set(blobs))
        if not ids:
            return {}
        output = await self.run("cat-file", "--batch=%(objectsize)", stdin="\n".join(ids).encode())
        contents, position = {}, 0
        for blob in ids:
            start = output.index(b"\n", position) + 1
            if not (size := output[position : start - 1]).isdigit():
                raise GitError(f"object {blob} is missing from the repository")
            contents[blob] = output[start : start + int(size)]
            position = start + int(size) + 1
        return contents

    async def patched(self, start: str, patch: bytes) -> str:
        """The tree that a patch makes of a commit or a tree."""
        with self.scratch_index() as (scratch, _):
            await scratch.run("read-tree", start)
            await scratch.run("apply", "--cached", "--whitespace=nowarn", stdin=patch)
            return await scratch.text("write-tree")

    async def commit(
        self, tree: str, message: str, parents: Sequence[str], *, at: float = 10**9, signoff: bool = False
    ) -> str:
        """Commit a tree as AutoDev. The same arguments give the same commit."""
        facts = {"NAME": "AutoDev", "EMAIL": "autodev@localhost", "DATE": f"@{int(at)} +0000"}
        if signoff:
            message += f"\n\nSigned-off-by: {facts['NAME']} <{facts['EMAIL']}>"
        env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in facts.items()}
        options = (argument for parent in parents for argument in ("-p", parent))
        text = f"{message.rstrip()}\n".encode(errors="replace")
        return await replace(self, env=env).text("commit-tree", *options, tree, stdin=text)

    @contextlib.contextmanager
    def scratch_index(self) -> Iterator[tuple["Git", Path]]:
        """The same repository with an index of its own, and where that index goes."""
        with tempfile.TemporaryDirectory(prefix="autodev-index-") as folder:
            index = Path(folder, "index")
            yield replace(self, env={**self.env, "GIT_INDEX_FILE": str(index)}), index

    def _environment(self) -> dict[str, str]:
        # Without HOME git finds no global configuration. Settings travel here because arguments are public.
        config = {**_CONFIG, **self.config}
        env = {**inherited("PATH", "GIT_EXEC_PATH"), **_ENVIRONMENT, **self.env, "GIT_CONFIG_COUNT": str(len(config))}
        for number, (key, value) in enumerate(config.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return env


@functools.lru_cache(maxsize=3)  # A task asks a dozen times, for its base, its head and a version between.
def _blobs(listing: bytes) -> dict[str, str]:
    entries = (entry.partition("\t") for entry in split_records(listing) if not entry.startswith("040000"))
    return {path: header.rpartition(" ")[2] for header, _, path in entries}


def inherited(*names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def split_records(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def join_records(records: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(record) + b"\0" for record in records)


def create_git_dir(path: Path, *, bare: bool, head: str) -> None:
    """What `git init` makes, without its templates or a process. Repeating it repairs a half-made folder."""
    for folder in ("objects/info", "refs", "info"):
        (path / folder).mkdir(parents=True, exist_ok=True)
    files = {
        "config": f"[core]\nrepositoryformatversion = 0\nbare = {bare}\nlogAllRefUpdates = false\n".encode(),
        "info/attributes": ATTRIBUTES,
        "HEAD": f"{head}\n".encode(),
    }
    for name, content in files.items():
        write_atomically(path / name, content)


def write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_name(f"{path.name}.new")
    draft.write_bytes(content)
    draft.replace(path)
