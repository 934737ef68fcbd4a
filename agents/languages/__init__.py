"""The registry of programming languages. To add one, write a module that defines `LANGUAGE`, and name it in `_MODULES`.

`base/language.py` describes the record. `autodev locate` imports every language, so each loads its libraries on use.
"""

import importlib
import re
from collections.abc import Callable, Iterable
from typing import TypeVar

from autodev.agents.languages import others
from autodev.agents.languages.base.language import Language

T = TypeVar("T")

# Where a folder holds several languages, their commands run in this order.
_MODULES = ("python", "javascript", "go", "rust", "java", "ruby", "php", "dotnet", "c")

LANGUAGES: tuple[Language, ...] = (
    *(importlib.import_module(f"{__name__}.{name}").LANGUAGE for name in _MODULES),
    *others.LANGUAGES,
)
TOOLCHAINS = {toolchain.program: toolchain for language in LANGUAGES for toolchain in language.toolchains}
_BY_SUFFIX = {suffix: language for language in LANGUAGES for suffix in language.suffixes}
_UNKNOWN = Language("")


def language_of(path: str) -> Language:
    """The language of a file, by its suffix. An unknown one has every field at its default."""
    return _BY_SUFFIX.get(path.rpartition(".")[2], _UNKNOWN)


def every(field: Callable[[Language], Iterable[T]]) -> tuple[T, ...]:
    """One field's items from all languages."""
    return tuple(item for language in LANGUAGES for item in field(language))


def any_pattern(field: Callable[[Language], str], *more: str) -> re.Pattern[str]:
    """A pattern that matches where one field of any language does, or one of `more`. `^` is the start of a line."""
    return re.compile("|".join(filter(None, [*map(field, LANGUAGES), *more])), re.MULTILINE)
