"""Writing other people's text, and a model's, into GitHub's Markdown so that it stays text."""

import hashlib
import re

MAX_TITLE = 256
MAX_BODY = 65_000
CUT_NOTICE = "\n\n… (cut: too long for GitHub)"

# Invisible, and enough to keep GitHub from seeing a mention, a reference or a keyword.
_BREAK = "\u200b"
_FENCED = re.compile(
    r"^ {0,3}(`{3,}+|~{3,}+)[ \t]*+([\w+#.-]*+)[^\n`]*+\n(.*?)(?:^ {0,3}\1[`~]*+[ \t]*+$|\Z)", re.M | re.S
)
_SPAN = re.compile(r"`([^`\n]+)`")
_MARKUP = re.compile(r"[\\`<\[\]|~$]|&(?=#?\w+;)")
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=\w)")
_CLOSING = re.compile(
    r"(?<![a-z])(close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?=[\s:*_`]*+(?:[\w.-]{1,100}+/[\w.-]{1,100}+)?(?:#\d|gh-\d|https?://))",
    re.IGNORECASE,
)
_SKIP_CI = re.compile(r"\[\s*+(?:(?:skip|no)[ -](?:ci|actions)|(?:ci|actions)[ -]skip)\s*\]|skip-checks\s*:", re.I)
_TRAILER = re.compile(r"(co-authored|signed-off)-by|on-behalf-of", re.IGNORECASE)


def marker(key: str) -> str:
    """A hidden mark for a key. It counts only at the very start of something that the App wrote."""
    return f"<!-- autodev:{hashlib.sha256(key.encode()).hexdigest()[:20]} -->"


def marked(key: str, text: str) -> str:
    return cut(f"{marker(key)}\n{text}")


def cut(text: str, limit: int = MAX_BODY) -> str:
    """Shorten text to a limit in bytes, the stricter of the two ways in which GitHub counts."""
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return data.decode()
    return data[: limit - len(CUT_NOTICE.encode())].decode(errors="ignore") + CUT_NOTICE


def _broken(found: re.Match[str]) -> str:
    return found[0][:1] + _BREAK + found[0][1:]


def disarm(text: str) -> str:
    """Break closing keywords and our markers, also inside code: a squash merge copies it into a commit message."""
    text = _CLOSING.sub(_broken, text)
    return re.sub(r"(?i)(<!--\s*/?)(autodev)", rf"\1{_BREAK}\2", text)


def plain(text: str) -> str:
    """Safe text for a title, where Markdown is not read but mentions and keywords are."""
    return _MENTION.sub(f"@{_BREAK}", disarm(" ".join(text.split())))


def code(text: str) -> str:
    text = plain(text)
    # A bare backtick span can be broken open by a table or a link around it, so it holds nothing that could act.
    return f"<code>{_escape(text)}</code>" if re.search(r"[`<\[|\\]|^$", text) else f"`{text}`"


def _escape(text: str) -> str:
    return re.sub(r"[\\`<>\[\]|~$&*_]", lambda found: f"&#{ord(found[0])};", text)


def _prose(text: str) -> str:
    parts = _SPAN.split(disarm(text))
    return "".join(
        code(part) if index % 2 else _MENTION.sub(f"@{_BREAK}", _MARKUP.sub(r"\\\g<0>", part).replace("\\<", "&lt;"))
        for index, part in enumerate(parts)
    )


def line(text: str) -> str:
    """Safe text for a list item or a table cell: one line, with code spans and emphasis kept."""
    return _prose(" ".join(text.split()))


def literal(text: str) -> str:
    """A person's plain text on one line, shown as typed: nothing in it is read as Markdown."""
    return _escape(plain(text))


def fenced(text: str, language: str = "") -> str:
    return verbatim(f"{disarm(text).rstrip()}\n", language)


def verbatim(lines: str, language: str) -> str:
    """Whole lines that people will apply, unchanged. Only for comments, where a closing keyword does nothing."""
    fence = "`" * max(3, max(map(len, re.findall("`+", lines)), default=0) + 1)
    return f"{fence}{language}\n{lines}{fence}"


def block(text: str) -> str:
    """Safe Markdown: paragraphs, lists and code stay; mentions, keywords, images, disguised links and HTML go."""
    text = re.sub(r"\r\n?", "\n", text)
    parts, position = [], 0
    for found in _FENCED.finditer(text):
        parts += [_prose(text[position : found.start()]), fenced(found[3], found[2])]
        position = found.end()
    parts.append(_prose(text[position:]))
    return "\n\n".join(part.strip("\n") for part in parts if part.strip())


def commit_message(text: str) -> str:
    """Safe text for a commit message, which could also skip CI or put somebody's name to the change."""
    text = _TRAILER.sub(_broken, _SKIP_CI.sub(_broken, text.replace("\0", "")))
    return _MENTION.sub(f"@{_BREAK}", disarm(text)).strip()


def escape(text: str) -> str:
    """Markdown that keeps paragraphs, lists and code, and cannot ping, close an issue, hide text or load an image."""
    return block(text)
