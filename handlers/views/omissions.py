"""Telling people which of their words the model was not given."""

from collections.abc import Iterable, Sequence

from autodev.agents.guards import some
from autodev.app.github.visible import DRAWING, IMAGE

DRAWINGS = (
    "The source of diagrams, maps and `math` blocks was left out, since their pictures need not show all of it. "
    "To have it read, put it in a plain code block."
)
COMMENT_IMAGES = "Images in comments and reviews were left out. Only those in the issue's description are read."
OLDEST_COMMENTS = "The oldest comments were left out, since the maintainers' comments come to over {:,} characters."
OLDEST_OUTSIDERS = "Of the comments by people who cannot write here, only {:,} characters were read."
INSTRUCTIONS = "The repository's AGENTS.md or CLAUDE.md was cut after {:,} characters, its imports included."


def of_texts(comments: Iterable[str], body: str = "") -> list[str]:
    said = "\n".join(comments)
    notes = {DRAWINGS: DRAWING.search(f"{body}\n{said}"), COMMENT_IMAGES: IMAGE in said}
    return [note for note, applies in notes.items() if applies]


def changed_since(login: str) -> str:
    return (
        f"What {some([login], 1)} wrote or edited after the work was asked for was left out. A maintainer can quote it."
    )


def outsiders(logins: Sequence[str]) -> str:
    named = some(logins, 3)
    return f"Comments by people who cannot write here were left out ({named}). A maintainer can quote what matters."


def links(names: Sequence[str]) -> str:
    why = "Only the first few are read, and a private one only where it stays private"
    return f"Some linked issues were left out ({some(names, 3)}). {why}. A maintainer can quote what matters."
