"""Finding tasks by the words of their titles and events, in a plain table that works alike on either database."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from autodev.app.core.scope import Scope
from autodev.app.core.task import State, Task
from autodev.app.store import schema, tasks
from autodev.app.store.database import insert_missing
from autodev.app.store.schema import words
from autodev.app.store.scopes import names_of, parts_of

PAGE = 25
# How many tasks that have the rarest word are tried for one page.
REACH = 500
LONGEST_WORD = 40
MOST_COMPLETIONS = 5

# When each task was created, and its id.
Rows = list[tuple[float, str]]


class Reading(NamedTuple):
    """One way to understand a search: the tasks in a scope that have all these words, if there are any."""

    scope: Scope
    words: Collection[str]


@dataclass(frozen=True)
class Found:
    tasks: list[Task]
    # Where the next page begins.
    before: float | None = None


def words_of(text: str) -> set[str]:
    """The words to index, without case and accents. A script without spaces is taken a character at a time."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    spaced = re.sub("[\u3040-\u30ff\u3400-\u9fff]", r" \g<0> ", plain)
    return {word[:LONGEST_WORD] for word in re.findall(r"[^\W_]+", spaced)}


def add(db: sa.Connection, entries: Iterable[tuple[str, float, Collection[str], Collection[str]]]) -> None:
    """Index tasks. Each entry is a task's id, when it was created, its scopes and its words."""
    rows = [
        {"scope": scope, "word": word, "at": at, "task_id": task_id}
        for task_id, at, scopes, found in entries
        for scope in scopes
        for word in found
    ]
    insert_missing(db, words, rows)


def newest(
    db: sa.Connection, scope: Scope, states: Collection[State] = (), before: float | None = None, limit: int = PAGE
) -> Found:
    return _page(db, sorted(_newest(db, scope, states, before, limit), reverse=True), limit)


def _newest(db: sa.Connection, scope: Scope, states: Collection[State], before: float | None, limit: int) -> Rows:
    columns = schema.tasks.c
    if scope.repositories is not None:  # Their index is by state first, and is read in order only if states are named.
        states = states or list(State)
    query = sa.select(columns.created_at, columns.id).order_by(columns.created_at.desc()).limit(limit + 1)
    query = query.where(*([columns.state.in_(states)] if states else []))
    query = query.where(*([columns.created_at < before] if before else []))
    return [(row.created_at, row.id) for part in parts_of(scope) for row in db.execute(query.where(part))]


def words_beginning(db: sa.Connection, scope: Scope, prefix: str) -> list[str]:
    """A few of the indexed words that begin so. `prefix` must end in a part of a hexadecimal id."""
    among = (words.c.scope.in_(names_of(scope)), words.c.word.between(prefix, f"{prefix}g"))
    return list(set(db.scalars(sa.select(words.c.word).where(*among).limit(MOST_COMPLETIONS))))


def matching(db: sa.Connection, readings: Iterable[Reading], states: Collection[State], before: float | None) -> Found:
    """The tasks that fit any of the readings."""
    rows, unread = set[tuple[float, str]](), 0.0
    for scope, wanted in readings:
        found, oldest = (
            _with_words(db, scope, wanted, states, before) if wanted else (_newest(db, scope, states, before, PAGE), 0)
        )
        rows, unread = rows | set(found), max(unread, oldest)
    # Past the point where one reading was cut short, the others wait for the next page too.
    page = _page(db, sorted((row for row in rows if row[0] >= unread), reverse=True), PAGE)
    return Found(page.tasks, page.before or unread or None)


def _with_words(
    db: sa.Connection, scope: Scope, wanted: Collection[str], states: Collection[State], before: float | None
) -> tuple[Rows, float]:
    """The tasks that have every word, and how far back it looked, or 0 for all the way.

    However many are stored, this reads at most `REACH` entries for each word.
    """

    def entries(word: str) -> sa.Subquery:
        older = [words.c.at < before] if before else []
        query = sa.select(words).where(words.c.scope.in_(names_of(scope)), words.c.word == word, *older)
        return query.order_by(words.c.at.desc()).limit(REACH).subquery()

    def extent(word: str) -> tuple[bool, float, str]:
        some = entries(word)
        count, oldest = db.execute(sa.select(sa.func.count(), sa.func.min(some.c.at)).select_from(some)).one()
        return (True, oldest, word) if count == REACH else (False, count, word)

    cut_short, oldest, rarest = min(map(extent, wanted))
    tried = entries(rarest)
    query = sa.select(tried.c.at, tried.c.task_id).order_by(tried.c.at.desc()).limit(PAGE + 1)
    for word in set(wanted) - {rarest}:
        same_task = (words.c[name] == tried.c[name] for name in ("scope", "at", "task_id"))
        query = query.where(sa.exists().where(words.c.word == word, *same_task))
    if states:
        state = sa.select(schema.tasks.c.state).where(schema.tasks.c.id == tried.c.task_id)
        query = query.where(state.scalar_subquery().in_(states))
    return [(row.at, row.task_id) for row in db.execute(query)], oldest if cut_short else 0


def _page(db: sa.Connection, rows: Rows, limit: int) -> Found:
    shown = tasks.select(db, schema.tasks.c.id.in_([task_id for _, task_id in rows[:limit]])) if rows else []
    return Found(shown, rows[limit - 1][0] if len(rows) > limit else None)
