"""Small helpers for writing comments in Markdown."""

from collections.abc import Iterable

from autodev.app.github import text


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(title: str, items: Iterable[str], *, bullet: str = "-") -> str:
    """A titled list of a model's texts, or "" if there are none."""
    lines = "\n".join(f"{bullet} {text.line(item)}" for item in items)
    return f"**{title}**\n{lines}" if lines else ""


def joined(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))
