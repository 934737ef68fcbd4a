"""A scope as conditions on rows, and as the names under which figures and the search index file them."""

import sqlalchemy as sa

from autodev.app.core.scope import Scope
from autodev.app.store.schema import tasks

EVERYTHING = "*"


def filed_under(repository_id: int | None, person: str = "") -> list[str]:
    own = str(repository_id) if repository_id else person and f"@{person}"
    return [EVERYTHING, own] if own else [EVERYTHING]


def names_of(scope: Scope) -> list[str]:
    """The names under which all of a scope is filed."""
    if scope.repositories is None:
        return [EVERYTHING]
    return [*map(str, scope.repositories), *([f"@{scope.person}"] if scope.person else [])]


def covers(scope: Scope, repository_id: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    return sa.true() if scope.repositories is None else repository_id.in_(scope.repositories)


def parts_of(scope: Scope) -> list[sa.ColumnElement[bool]]:
    """Conditions on tasks that add up to the scope. Apart, each can be read from an index in order."""
    own = tasks.c.repository_id.is_(None) & (tasks.c.authorised_by == scope.person)
    return [covers(scope, tasks.c.repository_id), *([own] if scope.person else [])]
