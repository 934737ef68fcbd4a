"""Tasks as the API shows them."""

import sqlalchemy as sa

from autodev.app.store import jobs, ledger, schema, tasks
from autodev.app.tasks.task import Json, Task


def _summary(db: sa.Connection, task: Task) -> Json:
    repository = task.subject.repository
    return {
        "id": task.id,
        "kind": task.kind,
        "repository": repository.name if repository else None,
        "number": task.subject.number,
        "state": task.state,
        "reason": task.reason,
        "run": task.run,
        "authorised_by": task.authorised_by,
        "delivery_id": task.delivery_id,
        "cost_usd": round(ledger.spent(db, task.id), 6),
        "started_at": task.started_at,
        "changed_at": task.changed_at,
    }


def list_tasks(db: sa.Connection, filters: dict[str, str], before: str | None, limit: int) -> list[Json]:
    conditions = [schema.tasks.c[column] == value for column, value in filters.items()]
    if before:
        cursor = sa.select(schema.tasks.c.created_at).where(schema.tasks.c.id == before)
        conditions.append(schema.tasks.c.created_at < (db.scalar(cursor) or 0))
    return [_summary(db, task) for task in tasks.select(db, *conditions, limit=limit)]


def describe_task(db: sa.Connection, task_id: str) -> Json | None:
    def rows(query: sa.Select[*tuple[object, ...]]) -> list[Json]:
        return [dict(row) for row in db.execute(query).mappings()]

    found = tasks.select(db, schema.tasks.c.id == task_id)
    if not found:
        return None
    runs, events = schema.runs.c, schema.events.c
    keys = [jobs.key_of(kind, task_id) for kind in (jobs.JobKind.ADVANCE, jobs.JobKind.PUBLISH)]
    return _summary(db, found[0]) | {
        "data": found[0].data,
        "runs": rows(
            sa.select(*runs["number", "authorised_by", "started_at", "ending"])
            .where(runs.task_id == task_id)
            .order_by(runs.number)
        ),
        "events": rows(
            sa.select(*events["run", "at", "state", "summary", "agent", "details"])
            .where(events.task_id == task_id)
            .order_by(events.id)
        ),
        "jobs": jobs.describe(db, schema.jobs.c.key.in_(keys)),
    }
