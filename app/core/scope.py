"""Which repositories, and whose uploads, a person may see."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Scope:
    # None for every repository, and for what belongs to none.
    repositories: Sequence[int] | None = None
    # Whose tasks without a repository are included.
    person: str | None = None
