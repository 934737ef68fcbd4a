"""Reading a ZIP within limits. No name from it reaches the file system: contents go to numbered files."""

import io
import re
import shutil
import stat
import struct
import zipfile
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from autodev.agents.guards import follow
from autodev.agents.workspace.git import EXECUTABLE, FILE, SYMLINK
from autodev.app.framework.endpoints import Refusal
from autodev.handlers.features.jobs.data import UploadSettings

MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 1000
MAX_DEPTH = 50
TOO_LARGE = 413

# Windows drops trailing dots and spaces and has a short name; macOS ignores some invisible characters.
_GIT = re.compile(r"(\.git|git~1)[. ]*(:.*)?", re.IGNORECASE | re.DOTALL)
_IGNORABLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
MAX_LINKS = 1000
MAX_LINK_BYTES = 255
MOST_RULE_BYTES = 2**20
_EXCLUDES = ".git/info/exclude"
_DIRECTORY_BYTES_PER_FILE = 512
_ENCRYPTED, _UTF8 = 0x1, 0x800
_UNICODE_PATH = 0x7075


class BadArchive(Refusal):
    def __init__(self, message: str, status: int = 422) -> None:
        super().__init__(status, message)


def shown(name: str) -> str:
    return repr(name[:200])


def parts_of(name: str) -> list[str]:
    """Split a name into its parts. Windows tools write backslashes, and `zip -r` may write `./`."""
    path = name.replace("\\", "/")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if path.startswith("/") or re.match(r"[A-Za-z]:/", path) or ".." in parts:
        raise BadArchive(f"The path {shown(name)} escapes the archive: it is absolute, or holds `..`.")
    return parts


def is_litter(parts: list[str]) -> bool:
    return "__MACOSX" in parts or parts[-1] in (".DS_Store", "Icon\r")


def is_git(parts: list[str]) -> bool:
    return any(_GIT.fullmatch(_IGNORABLE.sub("", part)) for part in parts)


def usable(parts: list[str]) -> str:
    path = "/".join(parts)
    if re.search(r"[\x00-\x1f\x7f]", path):
        raise BadArchive(f"The path {shown(path)} holds a control character.")
    longest = max(len(part.encode()) for part in parts)
    if longest > MAX_NAME_BYTES or len(path.encode()) > MAX_PATH_BYTES or len(parts) > MAX_DEPTH:
        raise BadArchive(
            f"The path {shown(path)} is too long. The limits are {MAX_NAME_BYTES} bytes for a name, "
            f"{MAX_PATH_BYTES} for a path, and {MAX_DEPTH} levels."
        )
    return path


def top_folder(paths: Collection[str]) -> str:
    """The folder that holds everything, if there is one. A name such as `.github` is no project's."""
    tops = {path.partition("/")[0] if "/" in path else "" for path in paths}
    top = tops.pop() if len(tops) == 1 else ""
    return "" if top.startswith(".") else top


def check_layout(paths: Collection[str], links: Mapping[str, str]) -> None:
    for path in paths:
        folder = path
        while folder := folder.rpartition("/")[0]:
            if folder in paths:
                what = "link" if folder in links else "file"
                raise BadArchive(f"The path {shown(path)} lies under {shown(folder)}, which is a {what}.")
    for link, target in links.items():
        if link.rpartition("/")[2].lower().startswith((".gitmodules", "gitmod~")):
            raise BadArchive(f"{shown(link)} is a link, which git does not allow.")
        if not target or "\0" in target or follow(link, links)[1] is None:
            raise BadArchive(f"The link {shown(link)} to {shown(target)} escapes the archive, or loops.")


@dataclass(frozen=True)
class Member:
    path: str
    mode: str
    content: Path


@dataclass(frozen=True)
class Unpacked:
    directory: str
    members: list[Member]
    had_git: bool
    excludes: Path | None  # The content of .git/info/exclude, the sender's own ignore rules.


class _LimitedReader(io.BufferedReader):
    """Limits what zipfile may read, since it parses the whole directory before its entries can be counted."""

    most_files = 0

    def read(self, size: int | None = -1) -> bytes:
        if (size or 0) > max(self.most_files * _DIRECTORY_BYTES_PER_FILE, 2**20):
            raise _too_many(self.most_files)
        return super().read(size)


def _too_many(most: int) -> BadArchive:
    cure = "Leave out dependencies and build output."
    return BadArchive(f"The archive has too many files: the limit is {most}. {cure}", TOO_LARGE)


def unpack(file: Path, folder: Path, limits: UploadSettings) -> Unpacked:
    """Check an archive, and write its files' contents into the folder. Raises `BadArchive`."""
    with _LimitedReader(io.FileIO(file)) as source:
        source.most_files = limits.upload_max_files
        try:
            with zipfile.ZipFile(source) as archive:
                return _unpack(archive, folder, limits)
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError) as error:
            raise BadArchive(f"The file is not a ZIP archive, or is damaged: {str(error)[:200]}") from None


def _unpack(archive: zipfile.ZipFile, folder: Path, limits: UploadSettings) -> Unpacked:
    entries, of_git = _entries(archive)
    if not entries:
        raise BadArchive("The archive holds no files.")
    if len(entries) > limits.upload_max_files:
        raise _too_many(limits.upload_max_files)
    # zipfile gives no more than an entry declares, so the declared sizes are a true bound.
    if sum(entry.file_size for entry in entries.values()) > limits.upload_max_unpacked_mb * 2**20:
        raise BadArchive(f"Unpacked, the archive is over {limits.upload_max_unpacked_mb:g} MB.", TOO_LARGE)
    top = top_folder([*entries, *of_git])
    entries = {path.removeprefix(f"{top}/"): entry for path, entry in entries.items()}
    modes = {path: _mode(path, entry) for path, entry in entries.items()}
    links = [path for path, mode in modes.items() if mode == SYMLINK]
    if len(links) > MAX_LINKS:
        raise BadArchive(f"The archive has over {MAX_LINKS} links.", TOO_LARGE)
    members = {path: Member(path, modes[path], folder / str(number)) for number, path in enumerate(entries)}
    for path, member in members.items():
        with archive.open(entries[path]) as packed, member.content.open("wb") as plain:
            shutil.copyfileobj(packed, plain, 2**16)
    check_layout(members, {path: members[path].content.read_bytes().decode(errors="replace") for path in links})
    excludes = of_git.get(f"{top}/{_EXCLUDES}".lstrip("/"))
    if excludes:
        _mode(_EXCLUDES, excludes)
        with archive.open(excludes) as packed:
            (folder / "excludes").write_bytes(packed.read(MOST_RULE_BYTES + 1))
    return Unpacked(top, list(members.values()), bool(of_git), folder / "excludes" if excludes else None)


def _entries(archive: zipfile.ZipFile) -> tuple[dict[str, zipfile.ZipInfo], dict[str, zipfile.ZipInfo]]:
    """The files to keep and those that belong to a `.git`, by their paths."""
    entries, of_git = {}, {}
    for entry in archive.infolist():
        name = _name(entry)
        if name in ("/", ""):  # Dropbox lists the root.
            continue
        parts = parts_of(name)
        if not parts or is_litter(parts):
            continue
        if name.endswith(("/", "\\")) or stat.S_ISDIR(entry.external_attr >> 16):
            continue
        if is_git(parts):
            of_git["/".join(parts)] = entry
        elif (path := usable(parts)) in entries:
            raise BadArchive(f"The archive holds {shown(path)} twice.")
        else:
            entries[path] = entry
    return entries, of_git


def _name(entry: zipfile.ZipInfo) -> str:
    """Decode an entry's name. It is never normalised, so that the patch names the files as they are unpacked."""
    if entry.flag_bits & _UTF8:
        return entry.orig_filename
    raw, extra = entry.orig_filename.encode("cp437"), entry.extra
    while len(extra) >= 4:  # Archivers that write a local code page add the true name in a field of its own.
        kind, size = struct.unpack_from("<HH", extra)
        field, extra = extra[4 : 4 + size], extra[4 + size :]
        if kind == _UNICODE_PATH and field[5:] and field[1:5] == struct.pack("<I", zlib.crc32(raw)):
            return field[5:].decode()
    try:
        return raw.decode()  # macOS writes UTF-8 without saying so.
    except UnicodeDecodeError:
        return entry.orig_filename


def _mode(path: str, entry: zipfile.ZipInfo) -> str:
    if entry.flag_bits & _ENCRYPTED:
        raise BadArchive(f"{shown(path)} is encrypted. Send an archive without a password.")
    # The other methods are unpacked without a bound on memory.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise BadArchive(f"{shown(path)} uses compression method {entry.compress_type}. Use deflate, the usual one.")
    if entry.header_offset < 0:
        raise zipfile.BadZipFile("an entry lies before its start")
    mode = entry.external_attr >> 16
    if stat.S_ISLNK(mode):
        if entry.file_size > MAX_LINK_BYTES:
            raise BadArchive(f"The link {shown(path)} has a target of over {MAX_LINK_BYTES} bytes.")
        return SYMLINK
    # `zip -` marks what it read from a pipe as one.
    if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFIFO):
        raise BadArchive(f"{shown(path)} is a device or a socket, not a file.")
    return EXECUTABLE if mode & stat.S_IXUSR else FILE
