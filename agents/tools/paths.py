"""The one way from a path that a model wrote to a file on the host."""

import posixpath
from pathlib import Path

from autodev.agents.guards import check_path
from autodev.agents.sandbox import WORKDIR
from autodev.agents.tools.base import Bench
from autodev.agents.tools.errors import ToolError
from autodev.agents.workspace import OutsideCheckout

MAX_FILE_BYTES = 4 * 2**20


def locate(bench: Bench, path: str, *, to_read: bool = True) -> Path:
    try:
        return bench.checkout.resolve(path, to_read=to_read)
    except OutsideCheckout as error:
        raise ToolError(str(error)) from None


def real_name(bench: Bench, path: str) -> str:
    return bench.checkout.name_of(locate(bench, path))


def writable(bench: Bench, path: str, *, follow: bool = True) -> Path:
    """Both the name and what it leads to must be allowed. Without `follow`, a symlink stands for itself."""
    name = posixpath.normpath(path.removeprefix(f"{WORKDIR}/"))
    folder, base = posixpath.split(name)
    entry = locate(bench, folder) / base
    if not follow and entry.is_symlink():
        target = locate(bench, folder, to_read=False) / base
    else:
        target = locate(bench, name, to_read=False)
    for each in (name, bench.checkout.name_of(target)):
        if violation := check_path(each, bench.rules):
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
    if b"\0" in data[:8000]:
        raise ToolError(f"{name} is a binary file ({len(data)} bytes).")
    return data
