"""Two lists beside a checkout that overrule git on which files are part of the change."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from autodev.agents.workspace.git import join_records, split_records, write_atomically


@dataclass(frozen=True)
class KeptFiles:
    """The files that belong to the change even if git ignores them. On disk, since another process may save it."""

    file: Path

    def read(self) -> set[str]:
        return set(split_records(self.file.read_bytes())) if self.file.exists() else set()

    def add(self, paths: Iterable[str]) -> bool:
        """Record these paths, and return whether any was new."""
        known = self.read()
        if new := {path for path in paths if "\0" not in path} - known:
            write_atomically(self.file, join_records(known | new))
        return bool(new)

    def within(self, root: Path, places: Iterable[str]) -> list[str]:
        """Those that exist below `root`, at or under one of `places`, with no symlink on the way."""
        starts = tuple(f"{place.removesuffix('/')}/" for place in places)
        named = [path for path in self.read() if f"{path}/".startswith(starts)] if starts else []
        return sorted(path for path in named if _is_file(root / path) and ".." not in path.split("/"))


@dataclass(frozen=True)
class SetupFiles:
    """What set-up's cache has put into a checkout. None of that is part of the change."""

    file: Path

    def read(self) -> tuple[str, list[str]]:
        """Which cache they came from, and the files and folders."""
        source, *paths = json.loads(self.file.read_bytes()) if self.file.exists() else [""]
        return source, paths

    def write(self, source: str, paths: list[str]) -> None:
        write_atomically(self.file, json.dumps([source, *paths]).encode())

    def predates(self, file: Path) -> bool:
        """Whether `file` has been written since. A copy from the cache keeps the time at which set-up made it."""
        return file.lstat().st_mtime_ns >= self.file.stat().st_mtime_ns

    def forget(self) -> None:
        self.file.unlink(missing_ok=True)


def _is_file(file: Path) -> bool:
    # Unlike Path's methods, these do not raise on a name that is too long.
    exists = os.path.islink(file) or os.path.isfile(file)  # noqa: PTH113, PTH114
    return exists and file.parent.resolve() == file.parent
