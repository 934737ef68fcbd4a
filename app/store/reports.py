"""Tasks, deliveries and dead letters as the API shows them, each only to those who may see it."""

from typing import Any

import sqlalchemy as sa

from autodev.app.core.scope import Scope, Viewer
from autodev.app.core.task import Json, Task
from autodev.app.store import deliveries, jobs, kill_switch, ledger, schema, tasks
from autodev.app.store.database import as_dicts
from autodev.app.store.scopes import covers

_task, _job, _delivery = schema.tasks.c, schema.jobs.c, schema.deliveries.c
Conditions = list[sa.ColumnElement[bool]]


def _older(db: sa.Connection, time: sa.ColumnElement[Any], key: sa.ColumnElement[Any], before: str) -> Conditions:
    """Conditions for the page after `before`. The key breaks ties, so that nothing of one instant is skipped."""
    at = db.scalar(sa.select(time).where(key == before)) or 0
    return [time <= at, (time < at) | (key < before)]


def find_task(db: sa.Connection, viewer: Viewer, task_id: str) -> Task | None:
    for task in tasks.select(db, _task.id == task_id):
        repository = task.subject.repository
        if viewer.may_see(repository.id if repository else None, task.authorised_by):
            return task
        # An upload stays its sender's when the operator retries it.
        if not repository and viewer.login in tasks.requesters(db, task.id):
            return task
    return None


def summary(db: sa.Connection, task: Task) -> Json:
    repository = task.subject.repository
    return {
        "id": task.id,
        "kind": task.kind,
        "repository": repository.name if repository else None,
        "number": task.subject.number,
        "state": task.state,
        "held": task.state.live and kill_switch.is_held(db, repository.id if repository else None),
        "reason": task.reason,
        "run": task.run,
        "authorised_by": task.authorised_by,
        "delivery_id": task.delivery_id,
        "cost_usd": round(ledger.spent(db, task.id), 6),
        "started_at": task.started_at,
        "changed_at": task.changed_at,
    }


def list_tasks(
    db: sa.Connection, /, viewer: Viewer, *, before: str | None, limit: int, repository: str | None, **equal: str | None
) -> list[Json]:
    conditions: Conditions = [_task[column] == value for column, value in equal.items() if value]
    if repository:
        conditions.append(sa.func.lower(_task.repository) == repository.lower())
    if viewer.login is not None:
        asked = sa.exists().where(schema.runs.c.task_id == _task.id, schema.runs.c.authorised_by == viewer.login)
        conditions.append(_task.repository_id.in_(viewer.repositories) | (_task.repository_id.is_(None) & asked))
    if before:
        conditions += _older(db, _task.created_at, _task.id, before)
    page = sa.select(_task.id).where(*conditions).order_by(_task.created_at.desc(), _task.id.desc()).limit(limit)
    ids = list(db.scalars(page))
    found = {task.id: task for task in tasks.select(db, _task.id.in_(ids))}
    return [summary(db, found[task_id]) for task_id in ids]


def describe_task(db: sa.Connection, task: Task) -> Json:
    runs, events = schema.runs.c, schema.events.c
    keys = [jobs.key_of(kind, task.id) for kind in (jobs.JobKind.ADVANCE, jobs.JobKind.PUBLISH)]
    of_runs = sa.select(*runs["number", "authorised_by", "started_at", "ending"]).where(runs.task_id == task.id)
    of_events = sa.select(*events["run", "at", "state", "summary", "agent", "details"]).where(events.task_id == task.id)
    return summary(db, task) | {
        "data": task.data,
        "runs": as_dicts(db, of_runs.order_by(runs.number)),
        "events": as_dicts(db, of_events.order_by(events.id)),
        "jobs": jobs.describe(db, _job.key.in_(keys)),
    }


def list_deliveries(
    db: sa.Connection,
    viewer: Viewer,
    *,
    before: str | None,
    limit: int,
    status: str | None,
    event: str | None,
    internal: bool,
) -> list[Json]:
    conditions = [covers(viewer.scope, _delivery.repository_id)]
    if not (internal or status or event):
        conditions.append(deliveries.FROM_OUTSIDE)
    if before:
        conditions += _older(db, _delivery.received_at, _delivery.id, before)
    if status:
        conditions.append(deliveries.having(status))
    if event:
        conditions.append((_delivery.event == event) | _delivery.event.startswith(f"{event}.", autoescape=True))
    return deliveries.select(db, *conditions, limit=limit)


def describe_delivery(db: sa.Connection, scope: Scope, delivery_id: str) -> Json | None:
    return deliveries.describe(db, delivery_id, covers(scope, _delivery.repository_id))


def deliveries_named(db: sa.Connection, scope: Scope, name: str, prefix: str) -> list[Json]:
    """The delivery with this id, or a few whose ids begin with it. Given `prefix`, its hexadecimal start, they may."""
    begins = _delivery.id.between(prefix, f"{prefix}g") & _delivery.id.startswith(name.lower(), autoescape=True)
    ids = list(db.scalars(sa.select(_delivery.id).where(begins if prefix else sa.false()).limit(5)))
    return deliveries.select(db, _delivery.id.in_([name, *ids]), covers(scope, _delivery.repository_id), limit=5)


def dead_letters(db: sa.Connection, viewer: Viewer, before: int | None, limit: int) -> list[Json]:
    older = [] if before is None else [_job.id < before]
    query = sa.select(*_job["id", "kind", "name", "attempts", "error", "delivery_id"]).order_by(_job.id.desc())
    seen = covers(viewer.scope, _job.repository_id)
    return as_dicts(db, query.where(_job.status == "dead", seen, *older).limit(limit))


def dead_letter(db: sa.Connection, viewer: Viewer, job_id: int) -> Json | None:
    seen = covers(viewer.scope, _job.repository_id)
    return next(iter(jobs.describe(db, _job.id == job_id, _job.status == "dead", seen)), None)


def revive(db: sa.Connection, viewer: Viewer, job_id: int, now: float) -> list[str]:
    """Queue a dead letter again, and return its name if there is one."""
    return jobs.revive(db, now, _job.id == job_id, _job.status == "dead", covers(viewer.scope, _job.repository_id))
