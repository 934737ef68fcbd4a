"""Which rows have outlived their retention, and deleting them a few at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from autodev.app.core.retention import SubjectRecords, WorkingFiles
from autodev.app.core.task import Task
from autodev.app.store import schema
from autodev.app.store.database import insert_missing
from autodev.app.store.jobs import JobKind, key_of
from autodev.app.store.locks import lock
from autodev.app.store.schema import accounts, blobs, deliveries, figures, jobs, ledger, records, tasks, transcripts
from autodev.app.store.tasks import LIVE, select

Key = tuple[Any, ...]

BATCH = 200
# For rows that may hold megabytes.
SMALL_BATCH = 10
DAY = 86400
# GitHub can repeat a delivery for three days, and the service announces some things once a month.
LEAST_ID_DAYS = 35
# A day's or a month's total, whose name ends with it. The others are a task's, and have its id in their names.
_DATED = accounts.c.name.like("%:____-__") | accounts.c.name.like("%:____-__-__")
_OF_TASK = (JobKind.ADVANCE, JobKind.PUBLISH)
# The owner of the notes on orphaned blobs, and how many digits of time each name begins with.
_ORPHANS, _STAMP = "strays", 12


@dataclass(frozen=True, eq=False)
class Rule:
    what: str
    why: str
    table: sa.Table
    expired: sa.ColumnElement[bool]
    # The column to empty, if the row is to stay.
    empties: str | None = None
    batch: int = BATCH


def rules(
    now: float, files: Sequence[WorkingFiles], *, bodies: float, conversations: float, counts: float, ended: float
) -> list[Rule]:
    """What has expired, given how many days each kind of row is kept."""
    ids = max(bodies, counts, LEAST_ID_DAYS)
    handled = ~sa.exists().where(jobs.c.delivery_id == deliveries.c.id, jobs.c.status != "done")
    old_body = (deliveries.c.received_at < now - bodies * DAY) & (sa.func.length(deliveries.c.body) > 0) & handled
    old_id = (deliveries.c.received_at < now - ids * DAY) & handled
    long_over = ~LIVE & (tasks.c.changed_at < now - conversations * DAY)
    old_transcript = sa.exists().where(tasks.c.id == transcripts.c.owner, long_over)
    counted_until = now - counts * DAY
    old_call = (ledger.c.at < counted_until) & ~sa.exists().where(tasks.c.id == ledger.c.owner, LIVE)
    old_account = _DATED & (accounts.c.opened_at < now - (counts + LEAST_ID_DAYS) * DAY)
    ended, orphaned = max(ended, conversations, LEAST_ID_DAYS), max(conversations, 1)
    old_orphan = _orphaned_before(now - orphaned * DAY)
    given_up = max(ended, bodies)
    # A task's own go with it.
    old_letter = (jobs.c.status == "dead") & jobs.c.kind.not_in(_OF_TASK) & (jobs.c.due_at < now - given_up * DAY)
    over, older = f"the task ended over {conversations:g} days ago", f"over {counts:g} days old"
    return [
        Rule("dead letters", f"last tried over {given_up:g} days ago", jobs, old_letter),
        Rule("delivery ids", f"handled, and over {ids:g} days old", deliveries, old_id),
        Rule("delivery bodies", f"handled, and over {bodies:g} days old", deliveries, old_body & ~old_id, "body"),
        Rule("transcript entries", over, transcripts, old_transcript),
        *(Rule(each.what, over, blobs, _working(each, long_over), batch=SMALL_BATCH) for each in files),
        Rule("stray files", f"of no task for {orphaned:g} days", blobs, old_orphan, batch=SMALL_BATCH),
        Rule("model calls", f"{older}; their totals stay", ledger, old_call),
        Rule("totals of past days and months", older, accounts, old_account),
        Rule("daily figures", older, figures, figures.c.at < counted_until - DAY),
        Rule("daily spend", older, schema.spending, schema.spending.c.at < counted_until - DAY),
        Rule("search words", older, schema.words, schema.words.c.at < counted_until),
        Rule("sign-ins", "they have run out", schema.sessions, schema.sessions.c.expires_at < now),
        Rule("tasks", f"ended over {ended:g} days ago", tasks, _ended_before(now - ended * DAY), batch=SMALL_BATCH),
    ]


def _working(files: WorkingFiles, long_over: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    named = sa.or_(*map(blobs.c.name.like, files.names))
    if not files.subjects:
        return named & sa.exists().where(tasks.c.id == blobs.c.owner, long_over)
    of_old_subject = blobs.c.owner.in_(sa.select(tasks.c.subject).where(long_over))
    return named & blobs.c.owner.startswith(files.subjects) & of_old_subject


def _ended_before(before: float) -> sa.ColumnElement[bool]:
    """Match old ended tasks, unless work is queued or a delivery that would start one anew can be replayed."""
    keys = [sa.literal(key_of(kind, "")) + tasks.c.id for kind in _OF_TASK]
    queued = sa.exists().where(jobs.c.key.in_(keys), jobs.c.status != "dead")
    replayable = sa.exists().where(deliveries.c.id == tasks.c.delivery_id, sa.func.length(deliveries.c.body) > 0)
    return ~LIVE & (tasks.c.changed_at < before) & ~queued & ~replayable


def _is_orphan() -> sa.ColumnElement[bool]:
    """Match the blobs of no task: an upload whose job never started, or what an ownerless checkout left."""
    owned = blobs.c.owner.in_(sa.select(tasks.c.id)) | blobs.c.owner.in_(sa.select(tasks.c.subject))
    return ~owned & ~blobs.c.owner.startswith("plugin:")


def _orphaned_before(before: float) -> sa.ColumnElement[bool]:
    noted = sa.select(sa.func.substr(records.c.name, _STAMP + 1)).where(records.c.owner == _ORPHANS)
    return blobs.c.owner.in_(noted.where(sa.func.substr(records.c.name, 1, _STAMP) < _stamp(before))) & _is_orphan()


def _stamp(at: float) -> str:
    return f"{max(at, 0):0{_STAMP}.0f}"


def orphans_to_note(db: sa.Connection, now: float) -> tuple[list[str], list[str]]:
    """The notes to add and to drop. A blob has no date, so a record notes when it was first seen orphaned."""
    owners = set(db.scalars(sa.select(blobs.c.owner).where(_is_orphan())))
    noted = {name[_STAMP:]: name for name in db.scalars(sa.select(records.c.name).where(records.c.owner == _ORPHANS))}
    return [_stamp(now) + owner for owner in owners - noted.keys()], [noted[owner] for owner in noted.keys() - owners]


def note_orphans(db: sa.Connection, new: list[str], gone: list[str]) -> None:
    insert_missing(db, records, [{"owner": _ORPHANS, "name": name, "value": True} for name in new])
    for name in gone:
        db.execute(records.delete().where(records.c.owner == _ORPHANS, records.c.name == name))


def next_batch(db: sa.Connection, rule: Rule, after: Key | None) -> list[Key]:
    """The keys of the next expired rows. A reader searches, so that no writer waits."""
    key = list(rule.table.primary_key)
    query = sa.select(*key).where(rule.expired).order_by(*key).limit(rule.batch)
    return [tuple(row) for row in db.execute(query.where(sa.tuple_(*key) > after) if after else query)]


def remove(db: sa.Connection, rule: Rule, keys: Sequence[Key], declared: Sequence[SubjectRecords] = ()) -> int:
    """Delete or empty those of the rows that are still expired: a replay or a retry may have come between."""
    table, key = rule.table, list(rule.table.primary_key)
    named = sa.or_(*(sa.and_(*(column == part for column, part in zip(key, one, strict=True))) for one in keys))
    _lock_owners(db, table, named)
    if table is tasks:
        return _remove_tasks(db, select(db, named, rule.expired), declared)
    change = table.update().values({rule.empties: b""}) if rule.empties else table.delete()
    gone = db.scalars(change.where(named, rule.expired).returning(key[0])).all()
    if table is deliveries:
        db.execute(records.delete().where(records.c.owner.in_([f"delivery:{name}" for name in gone])))
        if not rule.empties:
            db.execute(jobs.delete().where(jobs.c.delivery_id.in_(gone)))
    return len(gone)


def _lock_owners(db: sa.Connection, table: sa.Table, named: sa.ColumnElement[bool]) -> None:
    """Lock what a start, a retry or a replay would, so that rows which are found expired stay so."""
    if table is tasks:
        lock(db, *db.scalars(sa.select(tasks.c.subject).where(named)))
    elif table in (blobs, transcripts):
        owners = sa.select(table.c.owner).where(named)
        about = sa.select(schema.links.c.task_id).where(schema.links.c.name.in_(owners))
        table, named = tasks, tasks.c.id.in_(sa.union(owners, about)) & ~LIVE
    if table in (tasks, deliveries):
        db.execute(sa.select(table.c.id).where(named).order_by(table.c.id).with_for_update())


def _remove_tasks(db: sa.Connection, old: list[Task], declared: Sequence[SubjectRecords]) -> int:
    """Delete tasks with all that they own, and what is kept about a subject that has no other task."""
    ids, subjects = [task.id for task in old], {task.subject.key for task in old}
    for table in (schema.events, schema.inbox, schema.links, schema.runs):
        db.execute(table.delete().where(table.c.task_id.in_(ids)))
    db.execute(tasks.delete().where(tasks.c.id.in_(ids)))
    subjects -= set(db.scalars(sa.select(schema.links.c.name).where(schema.links.c.name.in_(subjects))))
    for table in (blobs, records, transcripts):
        db.execute(table.delete().where(table.c.owner.in_([*ids, *subjects])))
    for each in declared:
        linked = (records.c.owner == each.owner) & records.c.value["subject"].as_string().in_(subjects)
        names = db.scalars(sa.select(records.c.name).where(linked)).all()
        db.execute(records.delete().where(records.c.owner.in_([each.owner, *each.also]), records.c.name.in_(names)))
    db.execute(jobs.delete().where(jobs.c.key.in_([key_of(kind, name) for kind in _OF_TASK for name in ids])))
    totals = [(accounts.c.name + ":").contains(f":{name}:", autoescape=True) for name in ids]
    db.execute(accounts.delete().where(sa.or_(sa.false(), *totals), ~_DATED))
    return len(old)


def stored_bytes(db: sa.Connection) -> int:
    """The size of all blobs."""
    return int(db.scalar(sa.select(sa.func.sum(sa.func.length(blobs.c.content)))) or 0)
