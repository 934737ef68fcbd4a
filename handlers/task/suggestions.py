"""Turns a change into suggestions that GitHub can commit, and a patch for the files where it cannot."""

import re
from collections.abc import Collection
from difflib import SequenceMatcher
from itertools import pairwise

from pydantic import BaseModel

MAX_SUGGESTIONS = 30


class Suggestion(BaseModel):
    """Whole lines to put in place of those from `first` to `last`."""

    path: str
    first: int
    last: int
    text: str

    def fits(self, commentable: Collection[int]) -> bool:
        """Whether GitHub takes it: all its lines are in the diff. It may read one blank line as a deletion."""
        shown = all(line in commentable for line in range(self.first, self.last + 1))
        return shown and self.first <= self.last and self.text != "\n" and "\r" not in self.text


class SuggestedChange(BaseModel):
    """A change for a fork. The suggestions and the patch are for different files, so either may be applied first."""

    key: str
    commit: str
    summary: str
    suggestions: list[Suggestion]
    patch: str


def for_file(path: str, before: bytes, after: bytes, commentable: Collection[int]) -> list[Suggestion]:
    """The suggestions that make the whole of a file's change, or none if suggestions cannot."""
    if not (before.endswith(b"\n") and after.endswith(b"\n")) or b"\r" in before:
        return []
    try:
        old, new = (re.findall(".*\n", content.decode()) for content in (before, after))
    except UnicodeDecodeError:
        return []
    found = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        lines = new[new_start:new_end]
        if kind == "insert" and start in commentable:  # A suggestion replaces at least one line.
            start, lines = start - 1, [old[start - 1], *lines]
        elif kind == "insert":
            end, lines = end + 1, [*lines, *old[end : end + 1]]
        if kind != "equal":
            found.append(Suggestion(path=path, first=start + 1, last=end, text="".join(lines)))
    apart = all(one.last < following.first for one, following in pairwise(found))
    return found if apart and all(each.fits(commentable) for each in found) else []


def by_file(patch: str) -> list[str]:
    """A patch's parts, each of which begins with its `diff --git` line."""
    return re.split(r"(?m)^(?=diff --git )", patch)[1:]


def heading(path: str) -> str:
    """How the part for a file with a plain name begins, if only its content changes."""
    return f"diff --git a/{path} b/{path}\nindex "
