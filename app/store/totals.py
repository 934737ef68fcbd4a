"""Counters for all time, which outlast the rows that they count."""

import sqlalchemy as sa

from autodev.app.ops.telemetry import catalogue
from autodev.app.ops.telemetry.metrics import Counts, add
from autodev.app.store import figures, ledger, schema
from autodev.app.store.database import upsert
from autodev.app.store.scopes import Scope
from autodev.app.store.tasks import LIVE

# The counts of events are filed among the figures, under a repository that cannot exist and a day that never expires.
_NO_REPOSITORY = -1
_FOR_EVER = figures.day_of(2**40)
_SPENDING = {"owner": "telemetry", "name": "spending"}


def count(tally: figures.Tally, counts: Counts) -> None:
    figures.count(tally, Scope([_NO_REPOSITORY]).names, _FOR_EVER, counts)


def read(db: sa.Connection) -> Counts:
    until, spent = _closed(db)
    recent = _spending(db, schema.ledger.c.at >= until, schema.ledger.c.settled)
    return add({}, *figures.by_day(db, Scope([_NO_REPOSITORY]), _FOR_EVER).values(), spent, recent)


def live_tasks(db: sa.Connection) -> dict[str, int]:
    state = schema.tasks.c.state
    return {row[0]: row[1] for row in db.execute(sa.select(state, sa.func.count()).where(LIVE).group_by(state))}


def closable(db: sa.Connection, now: float) -> Counts:
    """The model calls that can no longer change. One that never settled counts at its worst case, as in the budgets."""
    at = schema.ledger.c.at
    return _spending(db, at >= _closed(db)[0], at < _horizon(now))


def close_spending(db: sa.Connection, now: float) -> None:
    if closing := closable(db, now):
        value = {"until": _horizon(now), "counts": add(_closed(db)[1], closing)}
        upsert(db, schema.records, **_SPENDING, value=value)


def _horizon(now: float) -> float:
    return now - 2 * ledger.LONGEST_CALL


def _closed(db: sa.Connection) -> tuple[float, Counts]:
    found = db.scalar(sa.select(schema.records.c.value).filter_by(**_SPENDING))
    return (found["until"], found["counts"]) if found else (0, {})


def _spending(db: sa.Connection, *conditions: sa.ColumnElement[bool]) -> Counts:
    call = schema.ledger.c
    # Whole billionths, since a sum of floats varies with its order, and a counter that falls is taken for a restart.
    nano = sa.cast(call.usd * catalogue.COST.scale, sa.BigInteger)
    sums = (sa.func.sum(column) for column in (nano, *(call[f"{kind}_tokens"] for kind in catalogue.TOKEN_KINDS)))
    counts: Counts = {}
    for agent, cost, *tokens in db.execute(sa.select(call.agent, *sums).where(*conditions).group_by(call.agent)):
        add(counts, catalogue.COST.of(int(cost), agent))
        for kind, number in zip(catalogue.TOKEN_KINDS, tokens, strict=True):
            add(counts, catalogue.TOKENS.of(int(number), agent, kind))
    return counts
