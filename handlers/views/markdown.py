"""Small helpers for writing comments in Markdown."""

from collections.abc import Iterable, Sequence

from autodev.agents.guards import Violation
from autodev.app.github import text


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(title: str, items: Iterable[str], *, bullet: str = "-") -> str:
    """A titled list of a model's texts, or "" if there are none."""
    return titled(title, map(text.line, items), bullet=bullet)


def titled(title: str, items: Iterable[str], *, bullet: str = "-") -> str:
    """The same, of items that are Markdown already."""
    return f"**{title}**\n{lines}" if (lines := bullets(items, bullet)) else ""


def bullets(items: Iterable[str], bullet: str = "-") -> str:
    return "\n".join(f"{bullet} {item}" for item in items)


def folded(title: str, content: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{content}\n\n</details>"


def first_line(message: str) -> str:
    return message.partition("\n")[0]


def joined(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def broken_rules(violations: Sequence[Violation]) -> str:
    return bullets(violation.message for violation in violations[:20])
