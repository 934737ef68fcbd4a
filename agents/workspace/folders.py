"""Host-side handling of folders that untrusted code has written to."""

import contextlib
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from autodev.agents.sandbox_paths import WORKDIR


class OutsideCheckout(ValueError):
    """A path leaves the checkout or enters `.git`."""


def confine(root: Path, relative: str) -> Path:
    """Where `relative` leads once every symlink is followed. `root` must itself be resolved."""
    given = PurePosixPath(relative)
    if given.is_relative_to(WORKDIR):
        given = given.relative_to(WORKDIR)
    try:
        path = (root / given).resolve()
    except (OSError, RuntimeError, ValueError) as error:
        raise OutsideCheckout(f"{relative!r} is not a usable path.") from error
    # On a symlink loop `resolve` gives up part-way, and may hand back links that it never followed.
    if given.is_absolute() or not path.is_relative_to(root) or any(map(os.path.islink, (path, *path.parents))):
        raise OutsideCheckout(f"{relative!r} is outside the repository. Give a path relative to its root.")
    if any(part.lower() == ".git" for part in (*given.parts, *path.relative_to(root).parts)):
        raise OutsideCheckout(f"{relative!r} is inside .git, which is not part of the repository's files.")
    return path


def has_other_names(path: Path) -> bool:
    """Whether a file is a hard link, so that a write to it changes it under other names too."""
    try:
        status = path.lstat()
    except OSError:
        return False
    return stat.S_ISREG(status.st_mode) and status.st_nlink > 1


def delete_unsafe_files(root: Path) -> None:
    """Delete what would subvert git: a nested repository brings its own configuration, and a pipe blocks a reader."""
    pointer = str(root / ".git")
    for entry in _walk(root):
        if entry.name.lower() == ".git":
            if entry.path != pointer:
                delete(Path(entry.path))
        elif entry.is_file(follow_symlinks=False):
            _grant(entry.path, stat.S_IRUSR)
        elif not entry.is_symlink() and not entry.is_dir():
            Path(entry.path).unlink()


def is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not path.is_symlink()  # noqa: PTH112 - `is_dir` raises where it may not look.


def make_like(folder: Path, model: Path) -> None:
    """Give a folder the mode of another, and take away the extended attributes, such as access lists, that it lacks."""
    if folder.lstat().st_mode != (mode := model.stat().st_mode):
        folder.chmod(stat.S_IMODE(mode))
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # Not every disk has them.
            for name in set(os.listxattr(folder)).difference(os.listxattr(model)):
                os.removexattr(folder, name)


def delete(path: Path) -> None:
    """Remove whatever is at `path`, read-only folders included, following no symlink."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        for _ in _walk(path):
            pass
        shutil.rmtree(path)


def _walk(root: Path) -> Iterator[os.DirEntry[str]]:
    """Every entry below `root`, opening up each folder on the way. The caller may delete the entry that it holds."""
    folders = [str(root)]
    while folders:
        folder = folders.pop()
        _grant(folder, stat.S_IRWXU)
        for entry in list(os.scandir(folder)):
            has_content = entry.is_dir(follow_symlinks=False)
            yield entry
            if has_content and os.path.lexists(entry.path):
                folders.append(entry.path)


def _grant(path: str, permissions: int) -> None:
    mode = stat.S_IMODE(os.lstat(path).st_mode)
    if mode & permissions != permissions:
        Path(path).chmod(mode | permissions)
