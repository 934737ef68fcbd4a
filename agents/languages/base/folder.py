"""Read one folder's project files. They are untrusted: what is malformed counts as absent."""

import posixpath
import re
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple

from autodev.agents.languages.base.job import Job

Reader = Callable[[str], Awaitable[bytes | None]]
Table = dict[str, Any]


class Folder(NamedTuple):
    paths: frozenset[str]
    read: Reader
    name: str = ""
    job: Job = Job()
    by_convention: bool = False  # What the project declares has failed, so leave its scripts and task runners unread.

    def path(self, relative: str) -> str:
        return normalise(posixpath.join(self.name, relative))

    def at(self, name: str) -> "Folder":
        return self._replace(name=name)

    def has(self, *names: str) -> bool:
        return any(self.path(name) in self.paths for name in names)

    def glob(self, *patterns: str) -> list[str]:
        """The files that match, relative to this folder."""
        matches = matcher(map(self.path, patterns))
        return sorted(posixpath.relpath(f"/{path}", f"/{self.name}") for path in filter(matches, self.paths))

    def holds(self, *patterns: str) -> bool:
        return any(map(matcher(map(self.path, patterns)), self.paths))

    def members(self, patterns: Iterable[str], manifest: str) -> list["Folder"]:
        """A workspace's packages. A pattern that starts with `!` leaves some out."""
        patterns = list(patterns)
        found = self.glob(*(f"{pattern}/{manifest}" for pattern in patterns if not pattern.startswith("!")))
        left_out = self.glob(*(f"{pattern[1:]}/{manifest}" for pattern in patterns if pattern.startswith("!")))
        kept = [path for path in found if path not in (*left_out, manifest) and "node_modules/" not in path]
        return [self.at(self.path(posixpath.dirname(path))) for path in kept]

    def nearest(self, *names: str) -> str | None:
        """The first of these files here or in a folder above, relative to this folder."""
        ups = range(self.name.count("/") + 2 if self.name else 1)
        return next((path for up in ups for name in names if self.has(path := "../" * up + name)), None)

    async def text(self, name: str) -> str:
        content = await self.read(self.path(name)) if self.has(name) else None
        return (content or b"").decode("utf-8-sig", errors="replace")

    async def data(self, name: str) -> Table:
        return parse_table(name, await self.text(name))


def parse_table(name: str, content: str | bytes) -> Table:
    """The content of a JSON, TOML or YAML file."""
    import json
    import tomllib

    import yaml

    parsers: dict[str, Callable[[Any], object]] = {"json": json.loads, "toml": tomllib.loads, "yaml": yaml.safe_load}
    try:
        return table(parsers[name.rpartition(".")[2]](content))
    except (ValueError, RecursionError, yaml.YAMLError):
        return {}


def normalise(path: str) -> str:
    return "" if (normal := posixpath.normpath(path).lstrip("/")) == "." else normal


def matcher(globs: Iterable[str]) -> Callable[[str], object]:
    """A test for paths by globs: `*` stays within one name, and `**/` is any number of folders."""

    def translate(glob: str) -> str:
        # More wildcards than any real pattern has would make matching take for ever.
        plain = re.escape(glob) if glob.count("*") <= 6 else "(?!)"
        return plain.replace(r"\*\*/", "(?:[^/]+/)*").replace(r"\*", "[^/]*")

    return re.compile("|".join(map(translate, globs)) or "(?!)").fullmatch


def table(value: object, *keys: str) -> Table:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def first_match(pattern: str, text: object) -> str:
    found = re.search(pattern, text, re.MULTILINE) if isinstance(text, str) else None
    return found[1] if found else ""
