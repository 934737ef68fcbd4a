"""Check an archive's paths: which are skipped, which are refused, and where the project's root is."""

import re
from collections.abc import Collection, Mapping

from autodev.agents.guards.checks import follow

MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 1000
MAX_DEPTH = 50

# Windows drops trailing dots and spaces and has a short name; macOS ignores some invisible characters.
_GIT = re.compile(r"(\.git|git~1)[. ]*(:.*)?", re.IGNORECASE | re.DOTALL)
_IGNORABLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


class BadArchive(Exception):
    status = 422


class TooLarge(BadArchive):
    status = 413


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
