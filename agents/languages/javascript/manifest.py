"""What a package.json says of its dependencies and its entry points."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from autodev.agents.languages.base.folder import Table, parse_table, table

_NEEDS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_MOST_SCRIPTS = 500


def scripts_of(manifest: Table) -> dict[str, str]:
    scripts = list(table(manifest, "scripts").items())[:_MOST_SCRIPTS]
    return {name: text for name, text in scripts if text and isinstance(text, str) and len(name) < 200}


def needs(manifest: Table) -> dict[str, str]:
    """The version that is asked of each dependency."""
    return {name: str(wanted) for kind in _NEEDS for name, wanted in table(manifest, kind).items()}


def local_needs(manifest: Table, members: Mapping[str, Table]) -> list[str]:
    """The folders of the members that it depends on."""
    wanted = needs(manifest)
    return [folder for folder, member in members.items() if str(member.get("name")) in wanted]


def file_needs(manifests: Mapping[str, Table]) -> Iterator[str]:
    """The folders and archives in the repository that `file:` dependencies name."""
    for folder, manifest in manifests.items():
        for wanted in needs(manifest).values():
            path = posixpath.normpath(posixpath.join(folder, wanted.removeprefix("file:")))
            if wanted.startswith("file:") and path.split("/")[0] not in ("", ".", ".."):
                yield path


def entry_points(manifest: Table) -> list[str]:
    """The files that others load from it."""
    return re.findall(r"'([^'*]+\.[cm]?js)'", repr([manifest.get("main"), manifest.get("exports")]))


def holds_entry_point(folder: Path) -> bool:
    """Whether the package.json beside a folder says that the package's own code is loaded from there."""
    file = folder.with_name("package.json")
    if file.is_symlink() or not file.is_file() or file.stat().st_size > 1 << 20:
        return False
    manifest = parse_table(file.name, file.read_bytes())
    entries = json.dumps([manifest.get(key) for key in ("main", "module", "exports", "bin")], ensure_ascii=False)
    return bool(re.search(rf'"(\./)?{re.escape(folder.name)}(/|"(?!:))', entries))
