"""Find the files that a path, a qualified name or an import refers to."""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from autodev.agents.locate import paths
from autodev.agents.locate.symbols import IMPORTS_FOLDERS, SOURCE_SUFFIXES

_MOST_SEGMENTS = 16
_MOST_MEANINGS = 100


class Modules:
    def __init__(self, files: Iterable[str]) -> None:
        self._files = _Endings([(path, path.split("/")) for path in files])
        sources = [path for path, _ in self._files.entries if paths.suffix(path) in SOURCE_SUFFIXES]
        self._modules = _Endings([(path, paths.module(path)) for path in sources])
        self._packages = _Endings([(path, paths.folder(path).replace(".", "/").split("/")) for path in sources])

    def with_path(self, reference: str) -> list[str]:
        """The files whose paths share the longest ending with this one, which may be from another machine."""
        return self._files.longest(re.split(r"[/\\]+", reference))[1]

    def with_name(self, reference: str, least: int) -> list[str]:
        """For `a.b.C.d`, the files of the module that matches most segments, and at least `least` of them."""
        segments = re.findall(r"[^./\\:$]+", reference)[-_MOST_SEGMENTS:]
        matches = (self._modules.longest(segments[:end]) for end in range(len(segments), -1, -1))
        shared, files = max(matches, key=lambda match: match[0])
        return files if shared >= least else []

    def in_package(self, reference: str) -> list[str]:
        return self._packages.longest(reference.replace(".", "/").split("/"))[1]

    def imported(self, importer: str, name: str) -> list[str]:
        """The files that an import most likely means. Of equal matches, the nearest."""
        if paths.suffix(importer) in IMPORTS_FOLDERS:
            return self.in_package(name)
        if name.startswith(".") and "/" not in name:  # Python's relative form.
            dots = len(name) - len(name.lstrip("."))
            name = "./" + "../" * (dots - 1) + name[dots:].replace(".", "/")
        if name.startswith("."):
            name = posixpath.normpath(posixpath.join(paths.folder(importer), name))
        found = self.with_path(name) or self.with_name(name, least=1)
        nearness = {path: len(posixpath.commonpath([path, importer])) for path in found}
        nearest = max(nearness.values(), default=0)
        return [path for path in found if nearness[path] == nearest]


class _Endings:
    """A tree of paths by their segments from the last to the first, built only where it is searched."""

    def __init__(self, entries: list[tuple[str, list[str]]], depth: int = 0) -> None:
        self.entries = entries
        self._depth = depth

    def longest(self, segments: list[str]) -> tuple[int, list[str]]:
        """How many final segments the best paths share with these, and those paths, unless too many to mean any."""
        node = self
        for segment in reversed(segments):
            if segment not in node._children:
                break
            node = node._children[segment]
        if node is self or len(node.entries) > _MOST_MEANINGS:
            return 0, []
        return node._depth, [path for path, _ in node.entries]

    @functools.cached_property
    def _children(self) -> dict[str, "_Endings"]:
        groups = defaultdict(list)
        for entry in self.entries:
            if len(entry[1]) > self._depth:
                groups[entry[1][-1 - self._depth]].append(entry)
        return {segment: _Endings(entries, self._depth + 1) for segment, entries in groups.items()}
