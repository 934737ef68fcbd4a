"""Daily counts for the dashboard, and the events and deliveries that are not counted yet."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from autodev.app.core.metrics import Counts, add
from autodev.app.core.scope import Scope
from autodev.app.core.task import Task
from autodev.app.store import schema, search, spending, tasks, totals
from autodev.app.store.database import insert_missing, upsert
from autodev.app.store.deliveries import FROM_OUTSIDE, having
from autodev.app.store.locks import ROLL_UP, lock
from autodev.app.store.schema import deliveries, events, figures, jobs, ledger, links, records
from autodev.app.store.scopes import filed_under, names_of

DAY = 86_400
# Few enough that a batch keeps a webhook waiting only some milliseconds for SQLite's one writer.
EVENTS_AT_ONCE, DELIVERIES_AT_ONCE = 500, 100
# The owner of a note for each call that went into a run's cost at its worst case, as one that a cancellation cut off.
_OPEN_CALLS = "open-calls"
_TOKENS = sum((ledger.c[f"{kind}_tokens"] for kind in totals.TOKEN_KINDS), sa.literal(0)).label("tokens")


@dataclass
class Tally:
    """Counts on their way into the database."""

    # By scope and day, for the dashboard.
    days: dict[tuple[str, int], Counts] = field(default_factory=dict)
    # For all time and all scopes, for the metrics.
    totals: Counts = field(default_factory=dict)
    # How runs ended, and what they cost.
    runs: dict[spending.Key, Counts] = field(default_factory=dict)
    # Those runs' calls that were not settled.
    open_calls: list[tuple[spending.Key, Any]] = field(default_factory=list)

    def on_day(self, scopes: Sequence[str], at: float, counts: Mapping[str, float]) -> None:
        for scope in scopes:
            add(self.days.setdefault((scope, day_of(at)), {}), counts)


@dataclass(frozen=True)
class TaskEvents:
    """A task with its events, model calls and links."""

    task: Task
    created_at: float
    events: Sequence[Any]
    calls: Sequence[Any]
    links: Sequence[Any]


def day_of(at: float) -> int:
    return int(at // DAY * DAY)


def by_day(db: sa.Connection, scope: Scope, since: int) -> dict[int, Counts]:
    days: dict[int, Counts] = {}
    for row in db.execute(sa.select(figures).where(figures.c.scope.in_(names_of(scope)), figures.c.at >= since)):
        add(days.setdefault(row.at, {}), row.counts)
    for (at, _), counts in spending.read(db, scope, since).items():
        add(days.setdefault(at, {}), counts)
    return days


def uncounted(db: sa.Connection) -> list[TaskEvents]:
    """Some of the tasks that have an event which is not counted yet."""

    def by_task(task_id: sa.Column[str], *columns: Any, order: Any = None) -> dict[str, list[Any]]:
        grouped = defaultdict(list)
        for row in db.execute(sa.select(task_id, *columns).where(task_id.in_(ids)).order_by(order)):
            grouped[row[0]].append(row)
        return grouped

    ids = set(db.scalars(sa.select(events.c.task_id).where(events.c.counted == 0).limit(EVENTS_AT_ONCE)))
    if not ids:
        return []
    created = by_task(schema.tasks.c.id, schema.tasks.c.created_at)
    happened = by_task(events.c.task_id, *(each for each in events.c if each.name != "task_id"), order=events.c.id)
    calls = by_task(
        ledger.c.owner, *ledger.c["id", "at", "agent", "model", "usd", "settled"], _TOKENS, order=ledger.c.id
    )
    linked = by_task(links.c.task_id, links.c.name)
    return [
        TaskEvents(task, created[task.id][0].created_at, happened[task.id], calls[task.id], linked[task.id])
        for task in tasks.select(db, schema.tasks.c.id.in_(ids))
    ]


def store(db: sa.Connection, event_ids: Sequence[int], tally: Tally, entries: Sequence[Any]) -> None:
    """Store the counts and search words of these events, unless another node has counted any of them meanwhile."""
    lock(db, ROLL_UP)
    these = events.c.id.in_(event_ids)
    if not any(db.scalars(sa.select(events.c.counted).where(these))):
        db.execute(events.update().where(these).values(counted=1))
        _merge(db, tally)
        search.add(db, entries)


def _merge(db: sa.Connection, tally: Tally) -> None:
    totals.increase(db, tally.totals)
    spending.increase(db, tally.runs)
    notes = [{"owner": _OPEN_CALLS, "name": str(call.id), "value": [key, call.usd]} for key, call in tally.open_calls]
    insert_missing(db, records, notes)
    for (scope, at), counts in sorted(tally.days.items()):
        total = db.scalar(sa.select(figures.c.counts).where(figures.c.scope == scope, figures.c.at == at)) or {}
        upsert(db, figures, scope=scope, at=at, counts=add(total, counts))


def closed_calls(db: sa.Connection, now: float) -> dict[str, tuple[spending.Key, Counts]]:
    """The open calls that have since settled or never will, each with what its run's cost is off by."""
    closed = {}
    for note in db.execute(sa.select(records).where(records.c.owner == _OPEN_CALLS)).all():
        key, counted = note.value
        query = sa.select(*ledger.c["at", "usd", "settled"], _TOKENS).where(ledger.c.id == int(note.name))
        if (call := db.execute(query).first()) is None or call.settled or call.at < totals.horizon(now):
            closed[note.name] = spending.Key(*key), {"usd": call.usd - counted, "tokens": call.tokens} if call else {}
    return closed


def correct_runs(db: sa.Connection, now: float) -> None:
    lock(db, ROLL_UP)
    for name, (key, difference) in closed_calls(db, now).items():
        spending.increase(db, {key: difference})
        db.execute(records.delete().where(records.c.owner == _OPEN_CALLS, records.c.name == name))


def _due(stage: int) -> sa.Select[Any, Any, Any]:
    query = sa.select(*deliveries.c["id", "repository_id", "received_at"]).where(deliveries.c.counted == stage)
    unfinished = sa.select(sa.func.count(sa.func.nullif(jobs.c.status, "done")))
    handled = unfinished.where(jobs.c.delivery_id == deliveries.c.id).scalar_subquery() == 0
    return query.where(handled) if stage else query


def deliveries_due(db: sa.Connection) -> bool:
    return any(db.execute(_due(stage).limit(1)).first() for stage in (0, 1))


def count_deliveries(db: sa.Connection) -> None:
    """Count webhooks as received and, once every handler is done, as processed or ignored, on the day they came."""
    lock(db, ROLL_UP)
    tally = Tally()
    handled = sa.case((having("ignored"), "ignored"), else_="processed")
    for stage, counted_as in enumerate((sa.literal("received"), handled)):
        rows = db.execute(_due(stage).add_columns(counted_as, FROM_OUTSIDE).limit(DELIVERIES_AT_ONCE)).all()
        webhooks = Counter((row[1], day_of(row[2]), row[3]) for row in rows if row[4])
        for (repository_id, at, name), number in webhooks.items():
            tally.on_day(filed_under(repository_id), at, {name: number})
        db.execute(deliveries.update().where(deliveries.c.id.in_([row[0] for row in rows])).values(counted=stage + 1))
    _merge(db, tally)
