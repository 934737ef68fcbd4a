"""What a path alone says about a file, and which files a reference to a path means."""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from autodev.agents.languages import LANGUAGES, every

# The patterns for each suffix that marks a source file.
SOURCES = {suffix: each.search for each in LANGUAGES for suffix in (*each.suffixes, *each.search.more_suffixes)}
IMPORTS_FOLDERS = frozenset(suffix for suffix, search in SOURCES.items() if search.imports_folders)

LARGEST_FILE = 1_000_000
MOST_FILES = 50_000
MOST_BYTES = 300_000_000
SKIPPED_FOLDERS = frozenset({".git", ".hg", ".svn", ".cache", ".tox", "node_modules", "__pycache__", "site-packages"})

_NOT_WRITTEN_BY_HAND = (
    *(".png", ".jpg", ".jpeg", ".gif", ".ico", ".webp", ".svg", ".pdf", ".eps", ".ttf", ".otf", ".woff", ".woff2"),
    *(".zip", ".gz", ".bz2", ".xz", ".jar", ".so", ".o", ".a", ".dll", ".exe", ".class", ".pyc", ".mo", ".po", ".pot"),
    *(".csv", ".tsv", ".map", ".min.js", ".min.css", ".lock", "-lock.json", "-lock.yaml", "go.sum", ".snap"),
)
_PROSE_SUFFIXES = frozenset({"md", "mdx", "rst", "txt", "adoc"})
_TEST = re.compile(
    r"/(?:tests|__tests__|spec|testdata|e2e)/|\.Tests?/"
    r"|^/test/|/test/(?![^/]*+(?<=\.py)$)"  # Inside a Python package, `test` is a library for its users' tests.
    r"|/test_|/(?:conftest|tests)\.|[._](?:test|spec)\.|(?:Tests?|Spec)\."
)
_ASIDE = re.compile(
    r"/(?:docs?|examples|samples|tutorials|benchmarks|_?vendor(?:ed)?|third_?party|extern(?:als)?|dist)/"
    r"|-\d++\.\d[\w.-]{0,40}+$"  # A version in a file's name marks a copy of somebody else's library.
)
_STANDS_FOR_FOLDER = frozenset(every(lambda language: language.search.folder_modules))

_MOST_SEGMENTS = 16
_MOST_MEANINGS = 100


def is_searched(path: str) -> bool:
    return not path.lower().endswith(_NOT_WRITTEN_BY_HAND) and SKIPPED_FOLDERS.isdisjoint(path.split("/"))


def within_limits(sizes: dict[str, int]) -> list[str]:
    """The paths to read. Where a repository is too large, its source comes first."""
    paths = [path for path, size in sizes.items() if size <= LARGEST_FILE]
    if len(paths) <= MOST_FILES and sum(map(sizes.__getitem__, paths)) <= MOST_BYTES:
        return paths
    likeliest = sorted(paths, key=lambda path: (-prior(path), sizes[path], path))[:MOST_FILES]
    total = 0
    return [path for path in likeliest if (total := total + sizes[path]) <= MOST_BYTES]


def suffix(path: str) -> str:
    _, dot, ending = path.rpartition(".")
    return ending.lower() if dot and "/" not in ending else ""


def module(path: str) -> list[str]:
    """The segments by which code refers to a file: `a/b.py` and `a/b/index.js` both give `a`, `b`."""
    *folders, name = path.split("/")
    stem = name.rpartition(".")[0] or name
    return folders if folders and stem in _STANDS_FOR_FOLDER else [*folders, stem]


def printable(path: str) -> str:
    """A path that is safe to print. A name can hold line breaks, terminal codes and bytes that are no text."""
    return path if path.isprintable() else ascii(path)


def is_test(path: str) -> bool:
    return bool(_TEST.search(f"/{path}"))


def prior(path: str) -> float:
    """A file's weight by its kind. Tests, examples and documents repeat an issue's words but seldom hold the fix."""
    kind = suffix(path)
    if kind in _PROSE_SUFFIXES or is_test(path) or _ASIDE.search(f"/{path}"):
        return 0.4
    return 1 if kind in SOURCES else 0.6


class Modules:
    """Finds the files that a path, a qualified name or an import refers to."""

    def __init__(self, files: Iterable[str]) -> None:
        self._files = _Endings([(path, path.split("/")) for path in files])
        sources = [path for path, _ in self._files.entries if suffix(path) in SOURCES]
        self._modules = _Endings([(path, module(path)) for path in sources])
        self._packages = _Endings([(path, posixpath.dirname(path).replace(".", "/").split("/")) for path in sources])
        self._meanings: dict[str, list[str]] = {}  # Of imports, which many files share.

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
        if suffix(importer) in IMPORTS_FOLDERS:
            return self.in_package(name)
        if name.startswith(".") and "/" not in name:  # Python's relative form.
            dots = len(name) - len(name.lstrip("."))
            name = "./" + "../" * (dots - 1) + name[dots:].replace(".", "/")
        if name.startswith("."):
            name = posixpath.normpath(posixpath.join(posixpath.dirname(importer), name))
        if name not in self._meanings:
            self._meanings[name] = self.with_path(name) or self.with_name(name, least=1)
        if len(found := self._meanings[name]) < 2:
            return found
        nearness = {path: len(posixpath.commonpath([path, importer])) for path in found}
        nearest = max(nearness.values())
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
