"""Tell which files of a checkout are still as git wrote them, without reading any.

A stamp says: while the path has this change time, inode and size, it holds this entry of a tree. Unlike the time of
modification, no program can set the change time, and every write, link or change of mode moves it. A folder's moves
when it gains or loses a name. So a stamp never becomes false, whatever ran in the checkout or was cut short. It only
ceases to match, and what has no matching stamp is written anew.
"""

import contextlib
import marshal
import os
import stat
import tempfile
from collections.abc import Iterator
from itertools import chain, filterfalse
from pathlib import Path

from autodev.agents.workspace.folders import delete, is_folder, make_like
from autodev.agents.workspace.git import GitError, write_atomically

Stamp = tuple[int, int, int]
_Entries = dict[bytes, tuple[bytes, Stamp | None]]  # The path and the stamp, by the record of `git ls-tree`.
_TREE, _SUBMODULE = b"040000", b"160000"
_UNSAVED_SHARE = 0.005  # Writing this few entries again costs less than storing their stamps.


class Stamps:
    """The stamps of the folder `root`. They are kept in `file`, to which no sandbox may be able to write."""

    def __init__(self, root: Path, file: Path) -> None:
        self._root, self._file = root, file
        self._folders: _Entries = {}
        self._files: _Entries = {}
        self._loaded: Stamp | None = None
        self._unsaved = 0

    def forget(self) -> None:
        delete(self._file)
        self._folders, self._files = {}, {}

    def sweep(self, listing: bytes) -> list[bytes]:
        """Delete all but what is known to be as the listed tree has it, and return the paths that git must write."""
        self._load()
        self._expect(listing.split(b"\0")[:-1])
        folders = {b"", *(path for path, _ in self._folders.values())}
        wanted, missing = {b".git", *folders, *(path for path, _ in self._files.values())}, []
        self._clear(b"", wanted)
        # From the top down, so that no symlink is left on the way to what is deleted.
        for entries in (self._folders, self._files):
            for path, entry in self._changed(entries):
                entries[entry] = path, None
                parent, _, name = path.rpartition(b"/")
                if parent not in folders or path.startswith(b"/") or name.lower() in (b"", b".", b"..", b".git"):
                    raise GitError(f"the commit holds the invalid path {os.fsdecode(path)!r}")
                if entry.startswith((_TREE, _SUBMODULE)) and is_folder(self._at(path)):
                    self._clear(path, wanted)
                    continue
                if os.path.lexists(self._at(path)):
                    delete(self._at(path))
                missing += [] if entries is self._folders else [path]
        return missing

    def renew(self) -> None:
        """Stamp what `sweep` did not find in order, once git has written it."""
        now = file_time(self._file.parent)
        with _opened(self._root) as root:
            for entries in (self._folders, self._files):
                for entry, path in [(entry, path) for entry, (path, stamp) in entries.items() if not stamp]:
                    found = _stamp(path, root)
                    # File times are coarse: what was written in this very tick could change again and keep its stamp.
                    if found and found[0] < now and entry.startswith(_TREE) == is_folder(self._at(path)):
                        entries[entry] = path, found
                        self._unsaved += 1
        if self._unsaved > _UNSAVED_SHARE * len(self._files):
            write_atomically(self._file, marshal.dumps((self._folders, self._files)))
            self._loaded, self._unsaved = _stamp(os.fsencode(self._file)), 0

    def written_since(self, time: int, suffix: str, skipped: str) -> list[Path]:
        """The regular files with this ending that are newer, in no folder called `skipped` and behind no symlink.

        A folder whose stamp matches is not read, since its names are the tree's.
        """
        self._load()
        ending, folders = os.fsencode(suffix), {path for path, _ in self._folders.values()}
        found = {path for path, _ in self._files.values() if path.endswith(ending)}
        pending = [b"", *(path for path, _ in self._changed(self._folders))]
        while pending:
            if skipped in os.fsdecode(path := pending.pop()).split("/") or not _is_real(self._at(path)):
                continue
            with contextlib.suppress(OSError), os.scandir(os.fsencode(self._at(path))) as inside:
                for each in inside:
                    if each.is_dir(follow_symlinks=False):
                        pending += {_join(path, each.name)} - folders
                    elif each.name.endswith(ending):
                        found.add(_join(path, each.name))
        with _opened(self._root) as root:
            newer = [self._at(path) for path in found if _is_newer(path, root, time)]
        return sorted(file for file in newer if skipped not in file.relative_to(self._root).parts and _is_real(file))

    def _load(self) -> None:
        """Read the file, if another process has written it or the folder is another."""
        if (found := _stamp(os.fsencode(self._file))) != self._loaded:
            self._loaded = found
            with contextlib.suppress(OSError, EOFError, TypeError, ValueError):
                stored = marshal.loads(self._file.read_bytes())
                self._folders, self._files = map(dict, stored)

    def _expect(self, wanted: list[bytes]) -> None:
        """Make the entries these. Those that stay keep their stamps. In git's order they are quickest to check."""
        gone = list(filterfalse(set(wanted).__contains__, chain(self._folders, self._files)))
        new = list(filterfalse(self._folders.__contains__, filterfalse(self._files.__contains__, wanted)))
        for entry in gone:
            del (self._folders if entry.startswith(_TREE) else self._files)[entry]
        if any(entry.endswith(b".gitattributes") for entry in gone + new):  # They decide how a blob is written.
            new = wanted
        for entry in new:
            (self._folders if entry.startswith(_TREE) else self._files)[entry] = entry.partition(b"\t")[2], None

    def _changed(self, entries: _Entries) -> list[tuple[bytes, bytes]]:
        """The path and the record of each entry that has no matching stamp, a folder before its content."""
        with _opened(self._root) as root:
            return sorted(
                (path, entry) for entry, (path, was) in entries.items() if not was or _stamp(path, root) != was
            )

    def _clear(self, path: bytes, wanted: set[bytes]) -> None:
        """Leave a folder as git makes one, with nothing in it but what is wanted."""
        make_like(self._at(path), self._file.parent)
        for inner in list(self._at(path).iterdir()):
            if _join(path, os.fsencode(inner.name)) not in wanted:
                delete(inner)

    def _at(self, path: bytes) -> Path:
        return self._root / os.fsdecode(path)


def file_time(folder: Path) -> int:
    """The time in nanoseconds by the clock of this folder's disk, which may be coarse or another machine's."""
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        os.fstat(file.fileno())  # Once its time has been asked for, Linux gives a file's next change a precise one.
        os.utime(file.fileno())
        return os.fstat(file.fileno()).st_ctime_ns


def _is_real(path: Path) -> bool:
    return os.path.realpath(path) == str(path)


def _is_newer(path: bytes, root: int, time: int) -> bool:
    try:
        status = os.lstat(path, dir_fd=root)
    except OSError:
        return False
    return stat.S_ISREG(status.st_mode) and status.st_mtime_ns > time


def _join(folder: bytes, name: bytes) -> bytes:
    return b"%b/%b" % (folder, name) if folder else name


def _stamp(path: bytes, root: int | None = None) -> Stamp | None:
    try:
        status = os.lstat(path, dir_fd=root)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_ino, status.st_size


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
