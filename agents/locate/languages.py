"""What a file defines and imports, by patterns.

Each pattern begins at a line break or a keyword and repeats possessively or a bounded number of times, so no content
makes it slower than linear.
"""

import re
from collections.abc import Iterator

_LINE = r"\n[ \t]*+"
_NAME = r"([A-Za-z_$][\w$]{0,79}+)"
_MODIFIERS = (
    r"(?:(?:export|default|declare|pub(?:\(\w++\))?|public|private|protected|internal|static|final|abstract|sealed|open"
    r"|override|partial|readonly|data|inline|suspend|async|unsafe|typedef|const(?= fn| enum)|enum(?= class)) ){0,6}+"
)
_DECLARATION = (
    rf"{_LINE}{_MODIFIERS}(?:class|interface|struct|enum|union|trait|record|object|module|type|def|fn|fun|func"
    rf"|function\*?|macro_rules!|#define) ++(?:\([^()\n]{{0,100}}+\) |<[^>\n]{{0,100}}+> )?(?:\w{{1,80}}+\.)?{_NAME}"
)
_GLOBAL = rf"\n{_MODIFIERS}(?:const|let|var|val) ++{_NAME}"
_NO_STATEMENT = r"(?!(?:if|else|for|foreach|while|switch|case|catch|return|new|throw|await|yield|using|function)\b)"
_TYPED_FUNCTION = (
    rf"{_LINE}{_NO_STATEMENT}(?:\w[\w<>\[\],.:?]{{0,80}}+[ *&]{{1,4}}+|<\w++> ){{1,8}}+"
    rf"(?:\w{{1,80}}+::){{0,4}}+{_NAME}\("
)
_FUNCTION_BELOW_ITS_TYPE = rf"\n(?:\w{{1,80}}+::){{0,4}}+{_NAME} ?\("
_METHOD = (
    rf"{_LINE}{_MODIFIERS}(?:[gs]et )?{_NO_STATEMENT}(?:[\w$]{{1,80}}+\.){{0,3}}+{_NAME}"
    r"(?:(?:<[^>\n]{0,100}+>)?\([^()\n]{0,200}+\)(?::[^{\n]{0,100}+| ?)\{"
    r"|(?::| =) (?:async )?(?:function\b|\([^()\n]{0,200}+\) =>))"
)

_PATH = r"([\w@./\\:-]{1,200}+)"
_FROM = rf"{_LINE}from ([\w.]{{1,200}}+) import (\([^()]{{0,2000}}+|[^\n]{{0,200}}+)"
_IMPORT = rf"{_LINE}(?:import(?: static)?|using(?: static)?|(?:pub )?(?:use|mod)) {_PATH}"
_QUOTED = rf"(?:from|import|require(?:_relative|_once)?|include(?:_once)?)[ (]{{1,2}}+['\"<]{_PATH}"
_GO_IMPORT = rf"\n(?:\t|import )(?:\w{{1,80}}+ )?\"{_PATH}\"\r?(?=\n)"

# Suffixes: (patterns of definitions, patterns of imports)
_LANGUAGES = {
    "py pyi pyx": ([rf"{_LINE}(?:async )?(?:c?p?def|class) {_NAME}", rf"\n{_NAME}(?: =|: )"], [_FROM, _IMPORT]),
    "js jsx mjs cjs ts tsx mts cts vue svelte": ([_DECLARATION, _GLOBAL, _METHOD], [_QUOTED]),
    "go": ([_DECLARATION, _GLOBAL], [_GO_IMPORT]),
    "rs kt kts scala swift": ([_DECLARATION, _GLOBAL], [_IMPORT]),
    "java cs": ([_DECLARATION, _TYPED_FUNCTION], [_IMPORT]),
    "c h cc cpp cxx hh hpp hxx m mm": ([_DECLARATION, _TYPED_FUNCTION, _FUNCTION_BELOW_ITS_TYPE], [_QUOTED]),
    "rb rake php": ([_DECLARATION], [_IMPORT, _QUOTED]),
}
_BY_SUFFIX = {suffix: patterns for suffixes, patterns in _LANGUAGES.items() for suffix in suffixes.split()}
SOURCE_SUFFIXES = frozenset(_BY_SUFFIX)


def definitions(suffix: str, text: str) -> Iterator[tuple[int, str]]:
    """Each defined name, with the offset at which its line starts."""
    for match in _matches(_BY_SUFFIX.get(suffix, ([], []))[0], text):
        yield match.start(), match[1]


def imports(suffix: str, text: str) -> Iterator[str]:
    """What is imported, as written. `from a import b` gives `a.b`, since `b` may be a module."""
    for match in _matches(_BY_SUFFIX.get(suffix, ([], []))[1], text):
        if match.lastindex == 1:
            yield match[1]
        else:
            yield from (f"{match[1]}.{name}" for name in re.findall(r"\w+", match[2]))


def _matches(patterns: list[str], text: str) -> Iterator[re.Match[str]]:
    for pattern in patterns:
        yield from re.finditer(pattern, "\n" + text, re.ASCII)
