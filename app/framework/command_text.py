"""Finding the `/autodev` command in a comment."""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

from autodev.app.github import text
from autodev.app.github.visible import visible

_COMMAND = re.compile(r"^(\s*+/autodev)(?!\S)", re.IGNORECASE)
_MARK = "\ue000"
_NUMBERED = re.compile(rf"\s*/autodev{_MARK}(\d+){_MARK}", re.IGNORECASE)
_QUOTING_TAG = re.compile(r"<(/?)(?:blockquote|pre|code|q|kbd|samp|tt)\b", re.IGNORECASE)


def no_such_command(name: str, known: Iterable[str]) -> str:
    guesses = difflib.get_close_matches(name, list(known), n=1)
    hint = f"Did you mean `/autodev {guesses[0]}`?" if guesses else "`/autodev help` lists the commands."
    return f"There is no command {text.code(name[:50])}. {hint}"


def parse_command(comment: str) -> tuple[str, str] | None:
    """The first command that starts a line of plain text, and all the Markdown after its name."""
    found = _split(comment)
    return found and found[1:]


def command_in(comment: str, app: str, known: Collection[str]) -> tuple[str, str] | None:
    """`parse_command`, or else a comment that is no more than the App's name and a command's, as in `@app review`."""
    if found := parse_command(comment):
        return found
    words = rf"(?:please,?\s+)?{_name(app)}[,:]?(?:\s+please)?(?:\s+([\w-]+)(?:\s+(\$?[\da-f.]*\d[\da-f]*))?)?"
    short = re.fullmatch(rf"{words}(?:,?\s+please)?[.!]?", comment.strip("\ufeff \t\r\n")[:200], re.IGNORECASE)
    name = short and (short[1] or "help").lower()
    return (name, short[2] or "") if short and name and name in known and mentions(comment, app) else None


def mentions(comment: str, app: str) -> bool:
    """Whether the App is named in plain text, outside any quote, code, link or HTML block."""
    name = re.compile(_name(app), re.IGNORECASE)
    if not name.search(comment):
        return False
    quoting = 0
    for token in MarkdownIt().parse(comment.removeprefix("\ufeff")):
        if token.type == "html_block":
            quoting = _nest(quoting, token)
        quoting += token.nesting if token.tag == "blockquote" else 0
        inner = quoting
        for child in token.children or []:
            inner = _nest(inner, child) if child.type == "html_inline" else inner + child.nesting * (child.tag == "a")
            if child.type == "text" and not inner and name.search(child.content):
                return True
    return False


def _name(app: str) -> str:
    return rf"(?<![\w/@.-])@{re.escape(app)}(?:\[bot\])?(?![\w/-])"


def remark_in(comment: str, usages: Iterable[str]) -> str:
    """What a reader sees of a comment, apart from a command and the arguments that it takes."""
    if (found := _split(comment)) is None:
        return visible(comment)
    before, name, after = found
    takes_arguments = any(usage.startswith(f"{name} ") for usage in usages)
    return visible(before if takes_arguments else f"{before}\n{after}")


def _split(comment: str) -> tuple[str, str, str] | None:
    """What comes before the command, its name, and what comes after."""
    if "/autodev" not in comment.lower():
        return None
    lines = re.split(r"\r\n?|\n", comment.removeprefix("\ufeff"))
    # Markdown's tokens do not say which line they are on, so each candidate is given its number.
    numbered = (
        _COMMAND.sub(rf"\1{_MARK}{number}{_MARK}", line.replace(_MARK, "")) for number, line in enumerate(lines)
    )
    for number in _plain_lines(MarkdownIt().parse("\n".join(numbered))):
        _, name, rest = [*"\n".join(lines[number:]).split(None, 2), "", ""][:3]
        before, alone = "\n".join(lines[:number]), len(lines[number].split()) == 1
        return (before, "help", "") if alone else (before, name.lower().rstrip(".,:!"), rest.strip())
    return None


def _plain_lines(tokens: list[Token]) -> Iterator[int]:
    """The numbered lines that are in no quote, list, code or HTML."""
    quoting = 0
    for token in tokens:
        if token.type == "html_block":
            quoting = _nest(quoting, token)
        inner = quoting
        for child in token.children or []:
            if child.type == "html_inline":
                inner = _nest(inner, child)
            elif child.type == "text" and token.level == 1 and not inner and (mark := _NUMBERED.match(child.content)):
                yield int(mark[1])


def _nest(depth: int, html: Token) -> int:
    """How many quoting tags are open after this piece of HTML."""
    for closing in _QUOTING_TAG.findall(html.content):
        depth = max(depth - 1, 0) if closing else depth + 1
    return depth
