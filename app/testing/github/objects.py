"""Git objects, kept in memory and written loose to disk, so that real git serves them and no write starts a process."""

import hashlib
import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

REGULAR, EXECUTABLE, SYMLINK, GITLINK, FOLDER = "100644", "100755", "120000", "160000", "040000"


@dataclass(frozen=True)
class File:
    """A file with a mode. A symlink's content is its target, and a gitlink's is a commit id."""

    content: str | bytes
    mode: str = REGULAR

    @classmethod
    def executable(cls, content: str | bytes) -> "File":
        return cls(content, EXECUTABLE)

    @classmethod
    def symlink(cls, target: str) -> "File":
        return cls(target, SYMLINK)

    @classmethod
    def gitlink(cls, commit: str) -> "File":
        return cls(commit, GITLINK)


Files = Mapping[str, str | bytes | File | None]


class Entry(NamedTuple):
    mode: str
    sha: str

    @property
    def kind(self) -> str:
        return {FOLDER: "tree", GITLINK: "commit"}.get(self.mode, "blob")


class Identity(NamedTuple):
    name: str
    email: str
    time: float

    def __str__(self) -> str:
        return f"{self.name} <{self.email}> {int(self.time)} +0000"


@dataclass(frozen=True)
class Commit:
    sha: str
    tree: str
    parents: tuple[str, ...]
    message: str
    author: Identity
    committer: Identity
    verified: bool


def read_folder(folder: Path) -> dict[str, File]:
    files = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in (".git", "__pycache__")]
        for path in (Path(parent, name) for name in names + folders if name != ".git"):
            name = path.relative_to(folder).as_posix()
            if path.is_symlink():
                files[name] = File.symlink(str(path.readlink()))
            elif path.is_file():
                files[name] = File(path.read_bytes(), EXECUTABLE if path.stat().st_mode & 0o100 else REGULAR)
    return files


class Objects:
    """The objects of a repository and its forks."""

    def __init__(self, git_dir: Path) -> None:
        self.git_dir = git_dir
        self.blobs: dict[str, bytes] = {}
        self.trees: dict[str, dict[str, Entry]] = {}
        self.commits: dict[str, Commit] = {}

    def add_blob(self, content: str | bytes) -> str:
        data = content.encode() if isinstance(content, str) else content
        sha = self._write("blob", data)
        self.blobs[sha] = data
        return sha

    def add_files(self, base: str | None, files: Files) -> str:
        return self.add_tree(base, {path: self._entry(file) for path, file in files.items()})

    def add_tree(self, base: str | None, changes: Mapping[str, Entry | None]) -> str:
        """The tree `base` with entries put at, or removed from, the given paths."""
        entries = dict(self.trees[base]) if base else {}
        nested: dict[str, dict[str, Entry | None]] = {}
        for path, entry in changes.items():
            name, _, rest = path.partition("/")
            if rest:
                nested.setdefault(name, {})[rest] = entry
            elif entry:
                entries[name] = entry
            else:
                entries.pop(name, None)
        for name, inner in nested.items():
            old = _subtree(entries.get(name))
            new = self.add_tree(old, inner)
            if self.trees[new]:
                entries[name] = Entry(FOLDER, new)
            elif old:
                del entries[name]
        return self._write_tree(entries)

    def add_commit(
        self,
        tree: str,
        parents: list[str],
        message: str,
        author: Identity,
        committer: Identity,
        *,
        verified: bool = False,
    ) -> Commit:
        lines = [f"tree {tree}", *(f"parent {sha}" for sha in parents), f"author {author}", f"committer {committer}"]
        if verified:
            # As on GitHub, the signature keeps a client from predicting the id or getting the same one twice.
            lines += ["gpgsig -----BEGIN PGP SIGNATURE-----", " ", f" {os.urandom(12).hex()}"]
            lines += [" -----END PGP SIGNATURE-----"]
        sha = self._write("commit", "\n".join([*lines, "", message]).encode())
        self.commits[sha] = Commit(sha, tree, tuple(parents), message, author, committer, verified)
        return self.commits[sha]

    def find(self, tree: str, path: str) -> Entry | None:
        entry: Entry | None = Entry(FOLDER, tree)
        for name in filter(None, path.split("/")):
            folder = _subtree(entry)
            entry = self.trees[folder].get(name) if folder else None
        return entry

    def changes(self, old: str | None, new: str | None, prefix: str = "") -> dict[str, Entry | None]:
        """What each file that differs between two trees has become. From no tree, that is every file."""
        before, after = self.trees.get(old or "", {}), self.trees.get(new or "", {})
        changed: dict[str, Entry | None] = {}
        for name in sorted(before.keys() | after.keys()):
            was, now = before.get(name), after.get(name)
            if was == now:
                continue
            changed |= self.changes(_subtree(was), _subtree(now), f"{prefix}{name}/")
            if now and now.mode != FOLDER:
                changed[prefix + name] = now
            elif was and was.mode != FOLDER:
                changed[prefix + name] = None
        return changed

    def files(self, commit: str) -> Iterator[tuple[str, str, bytes]]:
        """The path, mode and content of all but submodules."""
        for path, entry in self.changes(None, self.commits[commit].tree).items():
            if entry and entry.kind == "blob":
                yield path, entry.mode, self.blobs[entry.sha]

    def ancestors(self, sha: str) -> set[str]:
        seen, todo = set(), [sha]
        while todo:
            if (current := todo.pop()) not in seen:
                seen.add(current)
                todo += self.commits[current].parents
        return seen

    def between(self, base: str | None, head: str) -> list[Commit]:
        """The commits of `head` that `base` lacks, oldest first."""
        wanted = self.ancestors(head) - (self.ancestors(base) if base else set())
        return [commit for sha, commit in self.commits.items() if sha in wanted]

    def merge_base(self, one: str, other: str) -> str | None:
        common = self.ancestors(one) & self.ancestors(other)
        return next((sha for sha in reversed(self.commits) if sha in common), None)

    def _entry(self, file: str | bytes | File | None) -> Entry | None:
        if file is None:
            return None
        if not isinstance(file, File):
            return Entry(REGULAR, self.add_blob(file))
        return Entry(file.mode, os.fsdecode(file.content) if file.mode == GITLINK else self.add_blob(file.content))

    def _write_tree(self, entries: dict[str, Entry]) -> str:
        names = sorted(entries, key=lambda name: os.fsencode(name + "/" * (entries[name].mode == FOLDER)))
        rows = (os.fsencode(f"{entries[n].mode.lstrip('0')} {n}\0") + bytes.fromhex(entries[n].sha) for n in names)
        sha = self._write("tree", b"".join(rows))
        self.trees[sha] = {name: entries[name] for name in names}
        return sha

    def _write(self, kind: str, data: bytes) -> str:
        whole = f"{kind} {len(data)}\0".encode() + data
        sha = hashlib.sha1(whole, usedforsecurity=False).hexdigest()
        path = self.git_dir / "objects" / sha[:2] / sha[2:]
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(zlib.compress(whole, 1))
        return sha


def _subtree(entry: Entry | None) -> str | None:
    return entry.sha if entry and entry.mode == FOLDER else None
