"""The record of what set-up's cache has put into a checkout. None of that is part of the change."""

import json
from dataclasses import dataclass
from pathlib import Path

from autodev.agents.workspace.git import write_atomically


@dataclass(frozen=True)
class Generated:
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
