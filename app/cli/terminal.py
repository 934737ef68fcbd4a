"""Text for a terminal."""

import re


def printable(text: str) -> str:
    """A model's or a repository's text must not be able to steer the terminal, or reorder what it shows."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", "?", text)
