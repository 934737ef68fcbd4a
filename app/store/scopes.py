"""Which rows a person may see, and the names under which figures and the search index file them."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from autodev.app.store.schema import tasks

EVERYTHING = "*"


def filed_under(repository_id: int | None, person: str = "") -> list[str]:
    own = str(repository_id) if repository_id else person and f"@{person}"
    return [EVERYTHING, own] if own else [EVERYTHING]


@dataclass(frozen=True)
class Scope:
    # None for every repository, and for what belongs to none.
    repositories: Sequence[int] | None = None
    # Whose tasks without a repository are included.
    person: str | None = None

    @property
    def names(self) -> list[str]:
        if self.repositories is None:
            return [EVERYTHING]
        return [*map(str, self.repositories), *([f"@{self.person}"] if self.person else [])]

    def covers(self, repository_id: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
        return sa.true() if self.repositories is None else repository_id.in_(self.repositories)

    @property
    def parts(self) -> list[sa.ColumnElement[bool]]:
        """Conditions on tasks that add up to the scope. Apart, each can be read from an index in order."""
        own = tasks.c.repository_id.is_(None) & (tasks.c.authorised_by == self.person)
        return [self.covers(tasks.c.repository_id), *([own] if self.person else [])]
