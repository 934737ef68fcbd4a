"""The one way from a path that a model wrote to a file on the host."""

import posixpath
from pathlib import Path

from autodev.agents.guards import check_path
from autodev.agents.sandbox import WORKDIR
from autodev.agents.tools.base import Bench
from autodev.agents.tools.errors import ToolError
from autodev.agents.workspace import OutsideCheckout

MAX_FILE_BYTES = 4 * 2**20


def locate(bench: Bench, path: str) -> Path:
    try:
        return bench.checkout.resolve(path)
    except OutsideCheckout as error:
        raise ToolError(str(error)) from None


def real_name(bench: Bench, path: str) -> str:
    return locate(bench, path).relative_to(bench.checkout.path).as_posix()


def writable(bench: Bench, path: str, *, follow: bool = True) -> Path:
    """Both the name and what it leads to must be allowed. Without `follow`, a symlink stands for itself."""
    name = posixpath.normpath(path.removeprefix(f"{WORKDIR}/"))
    folder, base = posixpath.split(name)
    entry = locate(bench, folder) / base
    target = entry if not follow and entry.is_symlink() else locate(bench, name)
    for each in (name, target.relative_to(bench.checkout.path).as_posix()):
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
