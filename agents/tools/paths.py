"""The one way from a path that a model wrote to a file on the host."""

import codecs
import posixpath
import re
from pathlib import Path

from autodev.agents.guards import check_path, normalise, shown
from autodev.agents.tools.base import ToolContext, ToolError
from autodev.agents.workspace import OutsideCheckout

MAX_FILE_BYTES = 4 * 2**20
LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def locate(context: ToolContext, path: str, *, to_read: bool = True) -> Path:
    try:
        file = context.checkout.resolve(path, to_read=to_read)
    except OutsideCheckout as error:
        raise ToolError(str(error)) from None
    for submodule in context.checkout.submodules:
        if f"{context.checkout.name_of(file)}/".startswith(f"{submodule}/"):
            raise ToolError(
                f"{submodule} is a submodule. Its files are in another repository, and cannot be read or changed here."
            )
    return file


def submodule_note(context: ToolContext, where: str) -> str:
    """A note that a listing or a search of a folder or a glob has passed over the submodules there."""
    start = "" if where == "." else re.split(r"[*?\[]", where)[0]
    names = [shown(name) for name in context.checkout.submodules if name.startswith(start)]
    return f"\n[Left out: the files of submodules, which are not checked out: {', '.join(names[:20])}]" if names else ""


def real_name(context: ToolContext, path: str) -> str:
    return context.checkout.name_of(locate(context, path))


def writable(context: ToolContext, path: str, *, follow: bool = True) -> Path:
    """The host's path to write to, if both the name and what it leads to are allowed. `follow` is for symlinks."""
    name = normalise(path)
    folder, base = posixpath.split(name)
    entry = locate(context, folder) / base
    if not follow and entry.is_symlink():
        target = locate(context, folder, to_read=False) / base
    else:
        target = locate(context, name, to_read=False)
    for each in (name, context.checkout.name_of(target)):
        if violation := check_path(each, context.rules):
            raise ToolError(f"Refused: {violation.message}")
    return target


def content(file: Path, name: str) -> bytes:
    if not file.exists():
        raise ToolError(f"{name} does not exist. list_files finds files by name.")
    if file.is_dir():
        raise ToolError(f"{name} is a folder. list_files shows what is in it.")
    if not file.is_file():  # Opening a FIFO would block for ever.
        raise ToolError(f"{name} is not a regular file.")
    if (size := file.stat().st_size) > MAX_FILE_BYTES:
        raise ToolError(f"{name} is too large to open ({size} bytes). search can look inside it.")
    return file.read_bytes()


def text_content(file: Path, name: str) -> bytes:
    data = content(file, name)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ToolError(f"{name} is UTF-16 or UTF-32, which only a command such as iconv can read. Keep its encoding.")
    if b"\0" in data[:8000]:
        raise ToolError(f"{name} is a binary file ({len(data)} bytes).")
    if data.startswith(LFS_POINTER) and len(data) < 1024:
        raise ToolError(f"{name} is stored in Git LFS. It exists, but its content cannot be read or changed here.")
    return data
