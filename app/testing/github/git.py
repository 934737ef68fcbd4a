"""Bare repositories on disk, and the answers that only real git can give: patches and merges."""

import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from autodev.app.testing.github.objects import Entry, Objects
from autodev.app.testing.github.refusals import Json

CONFIG = """\
[core]
    repositoryformatversion = 0
    bare = true
[uploadpack]
    allowReachableSHA1InWant = true
    allowFilter = true
"""
STATUSES = {"A": "added", "D": "removed", "M": "modified", "R": "renamed", "T": "changed"}
HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")


class DiffLine(NamedTuple):
    position: int
    hunk: int
    left: int | None
    right: int | None


@dataclass(frozen=True)
class FileDiff:
    path: str
    previous_path: str
    status: str
    sha: str
    patch: str

    def count(self, sign: str) -> int:
        return self.patch.count("\n" + sign)

    def json(self) -> Json:
        added, removed = self.count("+"), self.count("-")
        return (
            {"sha": self.sha, "filename": self.path, "status": self.status}
            | {"additions": added, "deletions": removed, "changes": added + removed}
            | ({"patch": self.patch} if self.patch else {})
            | ({"previous_filename": self.previous_path} if self.status == "renamed" else {})
        )

    def lines(self) -> Iterator[DiffLine]:
        """The lines that can take a comment. A position counts from the first hunk's header."""
        hunk = left = right = 0
        for position, text in enumerate(self.patch.split("\n")):
            if header := HUNK.match(text):
                hunk, left, right = position, int(header[1]), int(header[2])
            elif text and not text.startswith("\\"):
                in_left, in_right = text[0] != "+", text[0] != "-"
                yield DiffLine(position, hunk, left if in_left else None, right if in_right else None)
                left, right = left + in_left, right + in_right


def environment() -> dict[str, str]:
    return {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class Git:
    def __init__(self, folder: Path, default_branch: str, fork_of: "Git | None" = None) -> None:
        self.folder = folder
        self.objects: Objects = fork_of.objects if fork_of else Objects(folder)
        self.pull_refs: dict[str, str] = {}
        self._diffs: dict[tuple[str, str], list[FileDiff]] = {}
        self._merges: dict[tuple[str, str], str | None] = {}
        (folder / "objects/info").mkdir(parents=True)
        (folder / "refs/heads").mkdir(parents=True)
        (folder / "config").write_text(CONFIG)
        self.set_default(default_branch)
        if fork_of:
            (folder / "objects/info/alternates").write_text(f"{self.objects.git_dir / 'objects'}\n")

    def set_default(self, branch: str) -> None:
        self.default_branch = branch
        (self.folder / "HEAD").write_bytes(f"ref: refs/heads/{branch}\n".encode())

    def write_ref(self, ref: str, sha: str) -> None:
        (self.folder / ref).parent.mkdir(parents=True, exist_ok=True)
        # A fetch may be reading the ref in another process.
        (self.folder / "next-ref").write_text(sha + "\n")
        (self.folder / "next-ref").replace(self.folder / ref)

    def write_pull_ref(self, number: int, sha: str) -> None:
        self.pull_refs[f"pull/{number}/head"] = sha
        self.write_ref(f"refs/pull/{number}/head", sha)

    def delete_branch(self, name: str) -> None:
        heads = self.folder / "refs/heads"
        (heads / name).unlink()
        for parent in Path(name).parents[:-1]:
            if not any((heads / parent).iterdir()):
                (heads / parent).rmdir()

    def diff(self, base: str, head: str) -> list[FileDiff]:
        """What `head` changed since it left `base`."""
        key = (self.objects.merge_base(base, head) or base, head)
        if key not in self._diffs:
            output = self._run("diff-tree", "-r", "-M", "-z", "--raw", "--patch", *key)
            self._diffs[key] = list(_parse_diff((output or b"").decode(errors="replace")))
        return self._diffs[key]

    def merge(self, base: str, head: str) -> str | None:
        """The merged tree, or None if the two conflict."""
        if (base, head) not in self._merges:
            self._merges[base, head] = self._merge(base, head)
        return self._merges[base, head]

    def _merge(self, base: str, head: str) -> str | None:
        objects = self.objects
        if not (fork := objects.merge_base(base, head)):
            return None
        start, base_tree, head_tree = (objects.commits[sha].tree for sha in (fork, base, head))
        ours, theirs = objects.changes(start, base_tree), objects.changes(start, head_tree)
        if not (_with_folders(ours) & theirs.keys() or _with_folders(theirs) & ours.keys()):
            return objects.add_tree(base_tree, theirs)
        merged = self._run("merge-tree", "--write-tree", base, head)  # Needs git 2.38.
        return self._adopt(merged.decode().strip()) if merged else None

    def _adopt(self, tree: str) -> str:
        """Bring into memory a tree that git wrote."""
        entries = {}
        for row in filter(None, os.fsdecode(self._run("ls-tree", "-r", "-z", tree) or b"").split("\0")):
            details, path = row.split("\t", 1)
            mode, kind, sha = details.split()
            if kind == "blob" and sha not in self.objects.blobs:
                self.objects.add_blob(self._run("cat-file", "blob", sha) or b"")
            entries[path] = Entry(mode, sha)
        return self.objects.add_tree(None, entries)

    def _run(self, *arguments: str) -> bytes | None:
        """The output, or None for exit status 1, which is how git reports a conflict."""
        command = ["git", f"--git-dir={self.folder}", *arguments]
        done = subprocess.run(command, capture_output=True, env=environment(), check=False)
        if done.returncode not in (0, 1):
            raise RuntimeError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace')}")
        return None if done.returncode else done.stdout


def _with_folders(changes: dict[str, Entry | None]) -> set[str]:
    return {*changes, *(str(folder) for path in changes for folder in PurePosixPath(path).parents)}


def _parse_diff(output: str) -> Iterator[FileDiff]:
    listing, _, patches = output.partition("\0\0")
    fields = iter(listing.split("\0") if listing else [])
    sections = iter(("\n" + patches).split("\ndiff --git ")[1:])
    for details in fields:
        *_, old_sha, new_sha, status = details.split()
        previous = next(fields)
        path = next(fields) if status.startswith("R") else previous
        if status == "T":  # A change of type is printed as a removal, then an addition.
            next(sections)
        _, found, hunks = next(sections).partition("\n@@")
        patch = "@@" + hunks.removesuffix("\n") if found else ""
        yield FileDiff(path, previous, STATUSES[status[0]], old_sha if status == "D" else new_sha, patch)
