"""Checks patterns as people type them. One that cannot mean what was typed would match nothing, so it is refused."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator

from autodev.agents.guards import DEFAULT_BLOCKED, compiled
from autodev.app.core.settings import CommaList

_CURLY = "\u201c-\u201f\u2018-\u201b\xab\xbb\u2039\u203a\u300c-\u300f\uff02\uff07\xb4\u2033"
_LOOK_ALIKES = "\u2010-\u2015\u2212\u2022\u2026\u2044\u2215\u2217\u3001\uff0a\uff0c\uff0e\uff0f\uff1b\uff3c"
# A backslash makes these part of a name. Before anything else, it was meant to separate folders.
_ESCAPED = re.compile(rf"\\[ ,;:#!?\[\]{{}}<>|^~'\"`{_CURLY}{_LOOK_ALIKES}]|\\\$$")
_LITERALLY = "If it is part of a name, put a backslash before it"
_YAML_LIST = (
    "give one pattern for each item: write a list as [one, two], or with `- ` before each item on its own line. "
    "A space or comma in a name needs a backslash before it"
)
_COMMA_LIST = "separate patterns with commas, and put a backslash before a space in a name"
_NOT_A_REGEX = "this is a regular expression. Use `*` for any text"

# The first that fits gives the cure. `{slashes}` stands for the pattern with its backslashes turned round.
_FOLDER_RULES = (
    (rf"^['{_CURLY}]|['{_CURLY}]$|[\"`\u201c-\u201e]", f"remove the quotation marks. {_LITERALLY}"),
    (
        r"^[A-Za-z]:|^~[\\/]|^\\\\|://|^\$\{?[A-Z_]+\}?[\\/]|%\w+%",
        "give the path from the repository's root: `src/db/`",
    ),
    (r"^\^|\$$|\||\.\+|\]\+|\(\?|\.\*\\|[@!+]\(", f"{_NOT_A_REGEX}, and an item for each choice: `*.sql`, `db/`"),
    (r"\\", "separate folders with `/`, and escape no dot: `{slashes}`"),
    (rf"[{_LOOK_ALIKES}]", f"a character only looks like `/`, `*`, `-`, `.` or `,`. Type it again. {_LITERALLY}"),
    (r"(^|/)\.\.+(/|$)|./\.(/|$)|//", "give the path from the repository's root, with no `..`, `/.` or `//`"),
)
_PATH_RULES = (
    (r"^!", "a pattern cannot begin with `!`: what is blocked stays blocked"),
    (r"^#", f"a pattern that begins with `#` is a comment. {_LITERALLY}"),
    *_FOLDER_RULES,
    (r"[{}]", f"braces are not expanded, so give an item for each choice: `*.js`, `*.ts`. {_LITERALLY}"),
    (r"^-|[\s,;]", "{list}"),
    (r"[:<>]", f"give only the path, with no `:`, `<` or `>`. {_LITERALLY}"),
    (r"^\.?/?$", "write `**` for everything"),
    (r"[^*/.]/\.\*$", "`.*` matches only names that begin with a dot. Write `db/` for a folder, or `db/.?*` for those"),
    (r"^(?=.*/.)(.*[^/]\*\*|.*\*\*[^/])", "`**` crosses folders only between slashes, as in `src/**/*.py`"),
    (r"\[[^\]]*(/|$)", f"a `[` is not closed before the next `/`. {_LITERALLY}"),
    (
        r"(^|/)\[+(?!(\w-\w)+\])(\.\.\.)?[\w=-]{2,}\]+($|[/.])",
        r"brackets match one character of those inside. For a name with brackets, write `\[id\]`",
    ),
)
_CHECK_RULES = (
    (r"^!", "a name cannot begin with `!`. List the checks to leave out"),
    (r"^\^|\$$|(?<!\d)\.[*+]|\\|\(\S+\|\S+\)", f"{_NOT_A_REGEX}, as in `coverage/*`"),
    (r"\{[^{}]*,[^{}]*\}", "braces are not expanded, so give an item for each choice"),
)


def path_fault(pattern: str, how_to_list: str = _YAML_LIST) -> str | None:
    """What is wrong with a gitignore pattern, and how to write it."""
    if re.search(r"[\0\a\x08\t\v\f\r\x1b]", pattern):
        return "in double quotes, a backslash and a letter make a control character. Separate folders with `/`"
    # A template's folder really has such a name as `{{project}}`.
    bare = re.sub(r"\{\{[\w.]+\}\}", "_", _ESCAPED.sub("_", pattern))
    if fault := name_fault(pattern) or _first(_PATH_RULES, bare, pattern):
        return fault.replace("{list}", how_to_list)
    try:
        compiled((pattern,))
    except (ValueError, re.error):
        return "this is not a gitignore pattern. Check what is between its brackets"
    return None


def folder_fault(name: str) -> str | None:
    wildcard = (r"[*?]|\{.*,", "name one folder, with no wildcard")
    return name_fault(name) or _first((*_FOLDER_RULES, wildcard), name, name)


def check_fault(pattern: str) -> str | None:
    """What is wrong with the name of a CI check, with `*` as a wildcard."""
    return name_fault(pattern) or _first(_CHECK_RULES, pattern, pattern)


def name_fault(text: str) -> str | None:
    """What a word processor or a web page has left in a text that must match exactly."""
    # Persian and emoji need their joiners and selectors.
    for character in re.sub(r"(?<=[^\x00-\x7f])[\u200c\u200d\ufe0f]", "", text):
        name = unicodedata.name(character, "a control character")
        if character not in "\n\t" and (not character.isprintable() or re.search("FILLER|SELECTOR|JOINER|BLANK", name)):
            return f"it holds an invisible character, U+{ord(character):04X} ({name.lower()}). Type it again"
    return quoting_fault(text)


def quoting_fault(text: str) -> str | None:
    if re.fullmatch(rf"[{_CURLY}].*[{_CURLY}\"']", text, re.DOTALL):
        return f"curly quotes do not quote. Use straight ones, or none: `{text[1:-1][:60]}`"
    return None


def _first(rules: Sequence[tuple[str, str]], text: str, typed: str) -> str | None:
    slashes = re.sub(r"\\+", "/", re.sub(r"(?<=\w)\\(?=\.\w{1,4}$)", "", typed))[:60]
    return next((cure.replace("{slashes}", slashes) for sign, cure in rules if re.search(sign, text)), None)


def checked_paths(patterns: list[str]) -> list[str]:
    for pattern in patterns:
        if fault := path_fault(pattern, _COMMA_LIST):
            raise ValueError(f"`{pattern}` would match nothing: {fault}")
    return [pattern.removeprefix(".") if pattern.startswith("./") else pattern for pattern in patterns]


def _built_in(patterns: list[str]) -> list[str]:
    spelled = {pattern.lower(): pattern for pattern in DEFAULT_BLOCKED}
    for pattern in patterns:
        if pattern.lower() not in spelled:
            [near] = difflib.get_close_matches(pattern, DEFAULT_BLOCKED, n=1, cutoff=0)
            raise ValueError(f"`{pattern}` is not one of the built-in patterns. The nearest is `{near}`")
    return [spelled[pattern.lower()] for pattern in patterns]


# For the operator's settings.
PathList = Annotated[CommaList, AfterValidator(checked_paths)]
BuiltInPaths = Annotated[CommaList, AfterValidator(_built_in)]
