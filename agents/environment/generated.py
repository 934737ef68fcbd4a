"""Take what set-up made in its checkout into the cache, and give it to other checkouts.

Both checkouts are untrusted, so no symlink is followed in either.
"""

import filecmp
import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from autodev.agents.languages import LANGUAGES, every
from autodev.agents.sandbox import Mount
from autodev.agents.sandbox_paths import BUILD_CACHE, WORKDIR
from autodev.agents.workspace import Checkout
from autodev.agents.workspace.folders import delete, delete_unsafe_files, is_folder

_LIST = "generated.json"
_DEPENDENCIES = every(lambda language: language.setup.dependency_folders)
_WRITTEN_TO = every(lambda language: language.setup.written_folders)
_BUILD_OUTPUT = ("build/", "dist/", "lib/", "out/", f"{BUILD_CACHE}/", *every(lambda each: each.setup.build_output))


def collect(checkout: Path, tracked: Collection[str], entry: Path) -> None:
    delete_unsafe_files(checkout)
    folders = {str(parent) for path in tracked for parent in PurePosixPath(path).parents}
    found: dict[str, list[str]] = {"mounted": [], "copied": []}
    for path in list(_untracked(checkout, checkout, {*tracked, ".git"}, folders)):
        relative, is_directory = str(path.relative_to(checkout)), is_folder(path)
        if _is_build_output(path, is_directory):
            continue
        # A container's options cannot hold every name.
        kind = (
            "mounted" if is_directory and path.name in _DEPENDENCIES and not re.search("[:,]", relative) else "copied"
        )
        kept = entry / kind / (str(len(found[kind])) if kind == "mounted" else relative)
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, kept)
        found[kind].append(relative)
        for name in _WRITTEN_TO if kind == "mounted" else ():
            if not is_folder(kept / name):
                delete(kept / name)
                (kept / name).mkdir()
    (entry / _LIST).write_text(json.dumps(found))


def copied(entry: Path) -> list[str]:
    """What each checkout gets a copy of."""
    return list(json.loads((entry / _LIST).read_bytes())["copied"])


def installed_copies(entry: Path, files: Iterable[Path]) -> list[str]:
    """The first few files, outside the checkout, that have the name and content of one of these."""
    by_name = defaultdict(list)
    for file in files:
        if not file.is_symlink() and file.is_file() and file.stat().st_size:
            by_name[file.name].append(file)
    named = (Path(top, name) for top, _, names in os.walk(entry / "deps") for name in names if name in by_name)
    copies = [p for p in named if not p.is_symlink() and any(filecmp.cmp(p, f, shallow=False) for f in by_name[p.name])]
    return [name for path in copies[:200] if not re.search("[:,]", name := str(path.relative_to(entry / "deps")))]


def lend(entry: Path, checkout: Checkout, overlays: bool) -> list[Mount]:
    """Copy the small things in, and return the mounts for the large. The caller holds the checkout's lock."""
    found = json.loads((entry / _LIST).read_bytes())
    _copy(entry, found["copied"], checkout)
    mounts = []
    for number, relative in enumerate(found["mounted"]):
        point, source, target = checkout.path / relative, entry / "mounted" / str(number), f"{WORKDIR}/{relative}"
        if not _is_reachable(checkout.path, relative) or (os.path.lexists(point) and not is_folder(point)):
            continue
        point.mkdir(exist_ok=True)
        mounts.append(Mount(source, target, "overlay" if overlays else "read"))
        mounts += [] if overlays else [Mount(source, f"{target}/{name}", "empty") for name in _WRITTEN_TO]
    return mounts


def _copy(entry: Path, wanted: list[str], checkout: Checkout) -> None:
    source, ours = checkout.generated.read()
    if source != entry.name:
        for relative in ours:
            if _is_reachable(checkout.path, relative):
                delete(checkout.path / relative)
        ours = []
    absent = [p for p in wanted if _is_reachable(checkout.path, p) and not os.path.lexists(checkout.path / p)]
    if not absent and source == entry.name:
        return
    ours = sorted({*ours, *absent})
    checkout.generated.write("", ours)  # First, so that a copy cut short is neither in the diff nor taken as whole.
    for relative in absent:
        if is_folder(kept := entry / "copied" / relative):
            shutil.copytree(kept, checkout.path / relative, symlinks=True)
        else:
            shutil.copy2(kept, checkout.path / relative, follow_symlinks=False)
    checkout.generated.write(entry.name, ours)


def _is_build_output(path: Path, is_directory: bool) -> bool:
    """Whether it is a build. That is not cached, or tests would load the base's code in place of the task's."""
    if any(fnmatchcase(f"{path.name}/" if is_directory else path.name, glob) for glob in _BUILD_OUTPUT):
        return True
    return (
        is_directory and path.name not in _DEPENDENCIES and any(each.setup.is_build_output(path) for each in LANGUAGES)
    )


def _untracked(root: Path, folder: Path, files: Collection[str], folders: Collection[str]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if (relative := str(path.relative_to(root))) in folders:
            yield from _untracked(root, path, files, folders) if is_folder(path) else ()
        elif relative not in files:
            yield path


def _is_reachable(root: Path, relative: str) -> bool:
    """Whether all that leads to it are real folders, which the service may write to."""
    parents = [root / parent for parent in reversed(PurePosixPath(relative).parents)]
    return all(map(is_folder, parents)) and os.access(parents[-1], os.W_OK | os.X_OK)
