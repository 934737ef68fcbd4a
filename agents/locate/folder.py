"""Rank the files of a folder as they now are, whether or not git knows them."""

import contextlib
import hashlib
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from autodev.agents.locate import paths
from autodev.agents.locate.index import Index, index_file, key, load, save
from autodev.agents.locate.ranking import REREAD, Match, Signals, refine, shortlist
from autodev.agents.locate.words import parse_issue

# File times are coarse: a file written this recently could change again and keep its stamp.
SETTLING_SECONDS = 2


def rank_folder(root: Path, issue_text: str, cache: Path) -> list[Match]:
    issue = parse_issue(issue_text)
    signals = Signals(*index_folder(root, cache))
    matches = shortlist(signals, issue)
    return refine(signals, issue, matches, {path: read(root, path) or b"" for path, _ in matches[:REREAD]})


def index_folder(root: Path, cache: Path) -> tuple[Index, dict[str, str]]:
    """The index, and the key of each path in it."""
    settled = time.time() - SETTLING_SECONDS
    found = list_files(root)
    file = index_file(cache, root)
    index = load(file, len(found))
    size = len(index.slots)
    files: dict[str, str] = {}
    stamps: dict[str, str] = {}

    def changed() -> Iterator[tuple[str, bytes]]:
        for path, status in found.items():
            stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"
            known, _, blob = index.stamps.get(path, "").partition(" ")
            if known != stamp:
                if (content := read(root, path)) is None:
                    continue
                git_id = hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()
                blob = key(git_id, path)
                yield blob, content
            files[path] = blob
            if status.st_ctime < settled:
                stamps[path] = f"{stamp} {blob}"

    index.add(changed())
    if len(index.slots) > size or stamps != index.stamps:
        index.stamps = stamps
        save(file, index)
    return index, files


def list_files(root: Path) -> dict[str, os.stat_result]:
    ignored = _ignored(root)
    found = {}
    pending = [""]
    while pending:
        prefix = pending.pop()
        with contextlib.suppress(OSError), os.scandir(f"{root}/{prefix}") as entries:
            for entry in entries:
                path = prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in paths.SKIPPED_FOLDERS and f"{path}/" not in ignored:
                        pending.append(f"{path}/")
                elif entry.is_file(follow_symlinks=False) and paths.is_searched(path) and path not in ignored:
                    found[path] = entry.stat(follow_symlinks=False)
    return {path: found[path] for path in paths.within_limits({path: found[path].st_size for path in found})}


def read(root: Path, path: str) -> bytes | None:
    try:
        # The flags matter if the file has become a symlink or a pipe since it was listed.
        with os.fdopen(os.open(f"{root}/{path}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return file.read(paths.LARGEST_FILE)
    except OSError:
        return None


def _ignored(root: Path) -> set[str]:
    """Untracked files and folders that git ignores. Outside a work tree there are none."""
    listing = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    # A repository's own configuration could name a program to run as its file monitor.
    command = ["git", "-c", "core.fsmonitor=", *listing]
    env = {name: os.environ[name] for name in ("PATH", "HOME", "XDG_CONFIG_HOME") if name in os.environ}
    try:
        done = subprocess.run(command, cwd=root, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except FileNotFoundError:
        return set()
    return set(os.fsdecode(done.stdout).split("\0"))
