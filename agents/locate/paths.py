"""What a path alone says about a file."""

import re

from autodev.agents.languages import every
from autodev.agents.locate.symbols import SOURCE_SUFFIXES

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


def folder(path: str) -> str:
    return path.rpartition("/")[0]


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
    return 1 if kind in SOURCE_SUFFIXES else 0.6
