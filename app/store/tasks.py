"""Tasks: starting, stepping and ending them. Each function is one transaction, which first locks the task's row."""

import hashlib
import secrets
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from autodev.app.core.errors import Superseded
from autodev.app.core.task import (
    ENDED,
    MOVED,
    REPLIED,
    STARTED,
    AuditEvent,
    Json,
    Message,
    Outcome,
    Progress,
    Reason,
    RepositoryRef,
    State,
    Subject,
    Task,
    may_move,
)
from autodev.app.store import jobs
from autodev.app.store.database import insert_missing
from autodev.app.store.jobs import Job, JobKind
from autodev.app.store.locks import commit_with, lock
from autodev.app.store.schema import events, inbox, links, runs, tasks

LIVE = tasks.c.state.in_(sorted(set(State) - ENDED))
WOKEN_AT_ONCE = 100
IDS_AT_ONCE = 200

# Sees a task as it is now and its unread messages. It raises to refuse another, or gives the event to record for it.
Admit = Callable[[Task, Sequence[Json]], AuditEvent | None]

# These run at every step or event, and building a statement costs more than running it.
_IS_TASK = tasks.c.id == sa.bindparam("task")
_BY_ID = sa.select(tasks).where(_IS_TASK)
# This is FOR NO KEY UPDATE, which lets others add rows that refer to the task.
_LOCKED = _BY_ID.with_for_update(key_share=True)
_EPOCH = _LOCKED.with_only_columns(tasks.c.epoch)
_CLAIM = tasks.update().where(_IS_TASK).values(epoch=tasks.c.epoch + 1)
_UPDATE = tasks.update().where(_IS_TASK, tasks.c.epoch == sa.bindparam("claimed"))
_NEWEST_FIRST = sa.select(tasks).order_by(tasks.c.created_at.desc())
_ABOUT = _NEWEST_FIRST.where(tasks.c.id.in_(sa.select(links.c.task_id).where(links.c.name == sa.bindparam("link"))))
_LAST = _ABOUT.where(tasks.c.kind == sa.bindparam("kind"), tasks.c.subject == sa.bindparam("link"))
_LAST_LOCKED = _LAST.limit(1).with_for_update(key_share=True)
_RELOCATE = tasks.update().where(tasks.c.repository_id == sa.bindparam("moved"))
_UNREAD = sa.select(inbox).where(inbox.c.task_id == sa.bindparam("task"), ~inbox.c.used).order_by(inbox.c.id)
_RECORD = events.insert()


def select(db: sa.Connection, *conditions: sa.ColumnElement[bool], limit: int | None = None) -> list[Task]:
    """The tasks that meet the conditions, newest first."""
    return [_task(row) for row in db.execute(_NEWEST_FIRST.where(*conditions).limit(limit))]


def _repository(row: Any) -> RepositoryRef | None:
    return RepositoryRef(row.installation_id, row.repository_id, row.repository) if row.repository else None


def _task(row: Any) -> Task:
    plain = ("id", "kind", "reason", "run", "epoch", "authorised_by", "delivery_id", "data", "started_at", "changed_at")
    subject = Subject(row.subject, _repository(row), row.number)
    copied = {name: getattr(row, name) for name in plain}
    return Task(subject=subject, state=State(row.state), reason_code=row.reason_code, **copied)


def get(db: sa.Connection, task_id: str) -> Task:
    [row] = db.execute(_BY_ID, {"task": task_id})
    return _task(row)


def _locked(db: sa.Connection, task_id: str) -> Task:
    [row] = db.execute(_LOCKED, {"task": task_id})
    return _task(row)


def with_ids(db: sa.Connection, ids: Sequence[str]) -> list[Task]:
    batches = (ids[start : start + IDS_AT_ONCE] for start in range(0, len(ids), IDS_AT_ONCE))
    return [task for batch in batches for task in select(db, tasks.c.id.in_(batch))]


def about(db: sa.Connection, link: str) -> list[Task]:
    return [_task(row) for row in db.execute(_ABOUT, {"link": link})]


def requesters(db: sa.Connection, task_id: str) -> list[str]:
    return list(db.scalars(sa.select(runs.c.authorised_by).where(runs.c.task_id == task_id)))


def _place(ref: RepositoryRef | None) -> Json:
    return {"installation_id": ref.installation_id, "repository_id": ref.id, "repository": ref.name} if ref else {}


def start(
    db: sa.Connection,
    kind: str,
    subject: Subject,
    *,
    state: State,
    data: Json,
    by: str,
    cause: str,
    delivery_id: str | None,
    now: float,
) -> Task | None:
    """The task that `cause` starts, or started before. None if another cause's run is still live."""
    lock(db, subject.key, f"cause:{cause}")
    if task_id := db.scalar(sa.select(runs.c.task_id).where(runs.c.cause == cause)):
        return get(db, task_id)
    last = next(map(_task, db.execute(_LAST_LOCKED, {"kind": kind, "link": subject.key}).all()), None)
    if last and last.state.live:
        return None
    run: Json = {"state": state, "reason": "", "data": data, "authorised_by": by, "delivery_id": delivery_id}
    run |= {"reason_code": "", "started_at": now, "changed_at": now, **_place(subject.repository)}
    if last and last.state != State.COMPLETED:
        task_id = last.id
        ending = {"state": last.state, "reason": last.reason, "at": last.changed_at, "data": last.data}
        db.execute(runs.update().where(runs.c.task_id == task_id, runs.c.number == last.run).values(ending=ending))
        if last.state == State.CANCELLED:  # After a failure, what people asked for meanwhile still stands.
            db.execute(inbox.update().where(inbox.c.task_id == task_id).values(used=True))
        _update(db, last, run=last.run + 1, epoch=last.epoch + 1, **run)
        jobs.remove_dead(db, JobKind.ADVANCE, task_id)  # The new run does that work.
    else:
        # From the cause, so that a task which is started again after a restore finds its branch and comments.
        seed = cause if subject.repository else secrets.token_hex()
        task_id = hashlib.sha256(ascii((subject.key, seed)).encode()).hexdigest()[:12]
        about_it = {"kind": kind, "subject": subject.key, "number": subject.number}
        db.execute(tasks.insert().values(id=task_id, run=1, epoch=0, created_at=now, **about_it, **run))
    task = get(db, task_id)
    db.execute(runs.insert().values(task_id=task_id, number=task.run, cause=cause, authorised_by=by, started_at=now))
    _link(db, task, [subject.key])
    record(db, task, AuditEvent(f"Started by {by}", code=STARTED), now)
    _queue(db, JobKind.PUBLISH, task, now)
    _queue(db, JobKind.ADVANCE, task, now)
    return task


def claim(db: sa.Connection, task_id: str) -> tuple[Task, list[Message]]:
    """Fence off any earlier step, and read the task with its unread messages."""
    db.execute(_CLAIM, {"task": task_id})
    return get(db, task_id), [Message(row.id, row.body) for row in db.execute(_UNREAD, {"task": task_id})]


def fence(db: sa.Connection, task: Task) -> None:
    """Raise `Superseded` if the task was ended or claimed again since `task` was read."""
    if db.scalar(_EPOCH, {"task": task.id}) != task.epoch:
        raise Superseded(task.id)


def superseded(db: sa.Connection, claimed: Collection[Task]) -> list[Task]:
    found = db.execute(sa.select(tasks.c.id, tasks.c.epoch).where(tasks.c.id.in_([task.id for task in claimed])))
    epochs = {row.id: row.epoch for row in found}
    return [task for task in claimed if epochs.get(task.id) != task.epoch]


def checkpoint(db: sa.Connection, task: Task, progress: Progress, now: float) -> None:
    _update(db, task, data=progress.data)
    _link(db, task, progress.links)
    for event in progress.events:
        record(db, task, event, now)
    if progress.used:
        db.execute(inbox.update().where(inbox.c.id.in_(progress.used)).values(used=True))


def conclude(db: sa.Connection, task: Task, outcome: Outcome, job: Job, now: float) -> None:
    """Store a step's outcome, finish its job, and queue what follows."""
    if not may_move(task.state, outcome.state):
        raise ValueError(f"A task cannot go from {task.state} to {outcome.state}")
    checkpoint(db, task, outcome.progress, now)
    if outcome.state != task.state:
        _move(db, task, outcome.state, outcome.reason, now)
    jobs.finish(db, job)
    _queue(db, JobKind.PUBLISH, task, now)
    if outcome.wait is not None:
        _queue(db, JobKind.ADVANCE, task, now + outcome.wait)


def end(db: sa.Connection, task_id: str, run: int | None, state: State, reason: Reason, now: float) -> bool:
    """End a task from outside, whatever step it is in. With `run`, only if no retry has replaced that run."""
    task = _locked(db, task_id)
    if task.state == state or run not in (None, task.run) or not may_move(task.state, state):
        return False
    _move(db, task, state, reason, now)
    _update(db, task, epoch=task.epoch + 1)
    _queue(db, JobKind.PUBLISH, task, now)
    _queue(db, JobKind.ADVANCE, task, now)
    return True


def unread(db: sa.Connection, task_id: str) -> list[Json]:
    return [row.body for row in db.execute(_UNREAD, {"task": task_id})]


def send_message(db: sa.Connection, task: Task, cause: str, body: Json, now: float, admit: Admit | None = None) -> None:
    task = _locked(db, task.id)
    if db.scalar(sa.select(inbox.c.id).where(inbox.c.task_id == task.id, inbox.c.cause == cause)):
        return
    if admit and (event := admit(task, unread(db, task.id))):
        record(db, task, event, now)
    db.execute(inbox.insert().values(task_id=task.id, cause=cause, body=body, used=False))
    _queue(db, JobKind.ADVANCE, task, now)


def first_reply(db: sa.Connection, task_ids: Collection[str], version: str) -> str | None:
    """The summary of the first reply to the pause with this version."""
    replies = sa.select(events).where(events.c.task_id.in_(task_ids), events.c.code == REPLIED).order_by(events.c.id)
    return next((row.summary for row in db.execute(replies).all() if row.details.get("version") == version), None)


def wake(db: sa.Connection, woken: Iterable[Task], now: float) -> None:
    for task in woken:
        _queue(db, JobKind.ADVANCE, task, now)


def wake_live(db: sa.Connection, now: float) -> None:
    """Wake every live task: the latest at once and the rest a second apart, so that new work is not held up."""
    place = tasks.c["id", "installation_id", "repository_id", "repository"]
    live = db.execute(sa.select(*place).where(LIVE).order_by(tasks.c.changed_at.desc()))
    rows = [
        jobs.new_row(JobKind.ADVANCE, row.id, now + max(position - WOKEN_AT_ONCE, 0), _repository(row))
        for position, row in enumerate(live, 1)
    ]
    jobs.add_rows(db, rows)


def relocate(db: sa.Connection, repository: RepositoryRef) -> None:
    commit_with(db, (_RELOCATE, {"moved": repository.id, **_place(repository)}))


def record(db: sa.Connection, task: Task, event: AuditEvent, now: float) -> None:
    row = {"task_id": task.id, "run": task.run, "at": now, "state": task.state, "code": event.code}
    db.execute(_RECORD, row | {"summary": event.summary, "agent": event.agent, "details": event.details})


def _update(db: sa.Connection, task: Task, **values: Any) -> None:
    if not db.execute(_UPDATE, {"task": task.id, "claimed": task.epoch, **values}).rowcount:
        raise Superseded(task.id)


def _move(db: sa.Connection, task: Task, state: State, reason: Reason | None, now: float) -> None:
    reason = reason or Reason(MOVED, "")
    _update(db, task, state=state, reason=reason.text, reason_code=reason.code, changed_at=now)
    record(db, replace(task, state=state), AuditEvent(reason.text or f"{task.state} to {state}", code=reason.code), now)


def _link(db: sa.Connection, task: Task, names: Iterable[str]) -> None:
    insert_missing(db, links, [{"name": name, "task_id": task.id} for name in names])


def _queue(db: sa.Connection, kind: JobKind, task: Task, due_at: float) -> None:
    jobs.add(db, kind, task.id, due_at, task.subject.repository)
