"""Other people's words in a comment."""

from autodev.app.github.text import block


def escape(text: str) -> str:
    """Markdown that keeps paragraphs, lists and code, and cannot ping, close an issue, hide text or load an image."""
    return block(text)
