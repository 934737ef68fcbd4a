"""Spend and merges for each day, scope and model.

Spend is the ledger's own. Calls that can no longer change are summed here, and the later ones are read from the ledger.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import sqlalchemy as sa

from autodev.app.core.metrics import Counts, add
from autodev.app.core.scope import Scope
from autodev.app.store import totals
from autodev.app.store.database import insert_missing
from autodev.app.store.locks import ROLL_UP, lock
from autodev.app.store.schema import ledger, runs, spending
from autodev.app.store.scopes import filed_under, names_of

_DAY = 86_400
AMOUNTS = [column.name for column in spending.c if not column.primary_key]


class Key(NamedTuple):
    at: int
    scope: str
    model: str


def increase(db: sa.Connection, amounts: Mapping[Key, Counts]) -> None:
    zeros = dict.fromkeys(AMOUNTS, 0)
    insert_missing(db, spending, [key._asdict() | zeros for key in amounts])
    this = (spending.c[name] == sa.bindparam(f"its_{name}") for name in Key._fields)
    more = {name: spending.c[name] + sa.bindparam(f"its_{name}") for name in AMOUNTS}
    rows = [key._asdict() | zeros | counts for key, counts in amounts.items()]
    if rows:
        named = [{f"its_{name}": value for name, value in row.items()} for row in rows]
        db.execute(spending.update().where(*this).values(more), named)


def _calls(db: sa.Connection, since: float, until: float = math.inf) -> Iterator[tuple[Key, Counts]]:
    # An upload stays its sender's, whoever retries it.
    sender = sa.select(runs.c.authorised_by).where(runs.c.task_id == ledger.c.owner, runs.c.number == 1)
    query = sa.select(*ledger.c["at", "repository_id", "model", "usd"], sender.label("person"))
    for call in db.execute(query.where(ledger.c.at >= since, ledger.c.at < until)):
        scope = filed_under(call.repository_id, call.person or "")[-1]
        yield Key(int(call.at // _DAY * _DAY), scope, call.model), {"spent": call.usd}


def count_calls(db: sa.Connection, now: float) -> None:
    """Add the calls that can no longer change, here and to the totals for all time."""
    lock(db, ROLL_UP)
    since = totals.calls_until(db)
    totals.count_calls(db, now)
    amounts: dict[Key, Counts] = {}
    for key, counts in _calls(db, since, totals.calls_until(db)):
        add(amounts.setdefault(key, {}), counts)
    increase(db, amounts)


def read(
    db: sa.Connection, scope: Scope, since: int, by: Literal["scope", "model"] | None = None
) -> dict[tuple[int, str], Counts]:
    """The amounts for each day, and for each scope or model in it. A call under way counts at its worst case."""
    names = None if scope.repositories is None else names_of(scope)
    groups = [spending.c.at, spending.c[by]] if by else [spending.c.at]
    query = sa.select(*groups, *(sa.func.sum(spending.c[name]) for name in AMOUNTS)).group_by(*groups)
    query = query.where(spending.c.at >= since, sa.true() if names is None else spending.c.scope.in_(names))
    before, until = None, totals.calls_until(db)
    while before != until:  # Or calls that were summed between the two reads would count twice.
        rows = db.execute(query).all()
        before, until = until, totals.calls_until(db)
    found = {(row[0], row[1] if by else ""): dict(zip(AMOUNTS, row[len(groups) :], strict=True)) for row in rows}
    for key, counts in _calls(db, max(until, since)):
        if names is None or key.scope in names:
            add(found.setdefault((key.at, getattr(key, by) if by else ""), {}), counts)
    return found
