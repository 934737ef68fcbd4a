"""What a file defines and imports, by its language's patterns."""

import re
from collections.abc import Iterable, Iterator

from autodev.agents.languages import LANGUAGES
from autodev.agents.languages.base.language import SearchRules

_BY_SUFFIX = {s: each.search for each in LANGUAGES for s in (*each.suffixes, *each.search.more_suffixes)}
SOURCE_SUFFIXES = frozenset(_BY_SUFFIX)
IMPORTS_FOLDERS = frozenset(suffix for suffix, search in _BY_SUFFIX.items() if search.imports_folders)
FINGERPRINT = repr(_BY_SUFFIX).encode()  # An index that was made by other patterns is out of date.


def definitions(suffix: str, text: str) -> Iterator[tuple[int, str]]:
    """Each defined name, with the offset at which its line starts."""
    for match in _matches(_BY_SUFFIX.get(suffix, SearchRules()).definitions, text):
        yield match.start(), match[1]


def imports(suffix: str, text: str) -> Iterator[str]:
    """What is imported, as written. `from a import b` gives `a.b`, since `b` may be a module."""
    for match in _matches(_BY_SUFFIX.get(suffix, SearchRules()).imports, text):
        if match.lastindex == 1:
            yield match[1]
        else:
            yield from (f"{match[1]}.{name}" for name in re.findall(r"\w+", match[2]))


def _matches(patterns: Iterable[str], text: str) -> Iterator[re.Match[str]]:
    for pattern in patterns:
        yield from re.finditer(pattern, "\n" + text, re.ASCII)
