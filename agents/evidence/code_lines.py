"""Read source of any language as lines of tokens, so that it compares without its layout, quotes and comments."""

import re
from typing import NamedTuple

from autodev.agents.languages import language_of

_TOKEN = r'''|(?P<string>""".*?"""|\'\'\'.*?\'\'\'|`[^`]*`|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|\w+\(?|\S'''
_DOCSTRING = r'''(?:\A\s*|(?<=:)\n\s*)(?:""".*?"""|\'\'\'.*?\'\'\')'''
_WITH_HASHES = re.compile(rf"(?P<comment>#[^\n]*|{_DOCSTRING}){_TOKEN}", re.DOTALL)
_WITH_SLASHES = re.compile(rf"(?P<comment>(?<!\\)//[^\n]*|/\*.*?\*/){_TOKEN}", re.DOTALL)
_LAYOUT = {*"(),;\\"}
_IMPORT = re.compile(
    r"^[ \t]*(?:(?:from \S+ )?import (?:\([^)]*\)|[\w ,]*\{[^}]*\})?|(?:const|let|var) (?:\w+|\{[^}]*\}) = require\("
    r"|use [^;]*;|using [\w .=]+;|#include|require(?:_relative|_once)? |package ).*",
    re.MULTILINE,
)


class Line(NamedTuple):
    number: int
    text: str
    tokens: tuple[str, ...]  # A string starts with a double quote, and a name that is called ends with a bracket.
    is_import: bool = False


def code_lines(path: str, source: bytes) -> list[Line]:
    """The lines on which a token starts. In a file that is not code, each line is one token."""
    text = source.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    texts = [line.strip() for line in text.split("\n")]
    if not language_of(path).name:
        return [Line(number, line, (line,)) for number, line in enumerate(texts, 1) if line]
    imports = [found.span() for found in _IMPORT.finditer(text)]
    tokens: dict[int, list[str]] = {}
    starts, number, at = {}, 1, 0
    for found in (_WITH_HASHES if path.endswith((".py", ".pyi", ".rb")) else _WITH_SLASHES).finditer(text):
        number, at = number + text.count("\n", at, found.start()), found.start()
        if not found["comment"] and found[0] not in _LAYOUT:
            starts[number] = at
            tokens.setdefault(number, []).append(_unquoted(found[0]) if found["string"] else found[0])
    return [
        Line(number, texts[number - 1], tuple(words), any(start <= starts[number] < end for start, end in imports))
        for number, words in tokens.items()
    ]


def _unquoted(string: str) -> str:
    quotes = 3 if string[:3] in ('"""', "'''") else 1
    return '"' + re.sub(r"""\\(['"`])""", r"\1", string[quotes:-quotes])
