"""What is going on now, and what one task has done. No query here reads more as tasks pile up."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from autodev.app.core.scope import Scope
from autodev.app.core.task import ENDED, REPLIED, Json, State, Task
from autodev.app.store import deliveries, kill_switch, schema, tasks
from autodev.app.store.database import as_dicts
from autodev.app.store.schema import events, jobs, ledger, transcripts
from autodev.app.store.scopes import covers, parts_of

FOR_A_PERSON = (State.PAUSED, State.WAITING_HUMAN_REVIEW)
WORKING = tuple(state for state in State if state not in ENDED and state not in FOR_A_PERSON)
# Counting stops here.
MANY = 100
PAGE = 25


@dataclass(frozen=True)
class RunningAgent:
    task: Task
    name: str
    model: str
    # When its latest model call began.
    called_at: float


def count_tasks(db: sa.Connection, scope: Scope, states: Sequence[State]) -> int:
    query = sa.select(sa.literal(1)).where(schema.tasks.c.state.in_(states))
    parts = (query.where(part).limit(MANY).subquery() for part in parts_of(scope))
    return min(sum(db.scalar(sa.select(sa.func.count()).select_from(part)) or 0 for part in parts), MANY)


def failed_since(db: sa.Connection, scope: Scope, since: float, most: int) -> tuple[list[Task], int]:
    """The tasks that failed last, however long ago they began, and how many have failed."""
    task = schema.tasks.c
    recent = (
        sa.select(task.id).where(task.state == State.FAILED, task.changed_at > since).order_by(task.changed_at.desc())
    )
    # As a value, the scope cannot lead to an index in which all that ever failed would be read.
    seen = sa.case((sa.or_(*parts_of(scope)), 1)) == 1
    ids = list(db.scalars(recent.where(seen).limit(MANY)))
    found = {each.id: each for each in tasks.select(db, task.id.in_(ids[:most]))} if ids else {}
    return [found[task_id] for task_id in ids if task_id in found], len(ids)


def live_tasks(db: sa.Connection) -> dict[str, int]:
    """How many there are in each state."""
    state = schema.tasks.c.state
    return {row[0]: row[1] for row in db.execute(sa.select(state, sa.func.count()).where(tasks.LIVE).group_by(state))}


def agents_at_work(db: sa.Connection, scope: Scope) -> list[RunningAgent]:
    """The running agents: those whose task has called a model since its last event, as an agent's end is one."""
    task = schema.tasks.c
    last_call = sa.select(sa.func.max(ledger.c.id)).where(ledger.c.owner == task.id).correlate(schema.tasks)
    last_event = sa.select(sa.func.max(events.c.at)).where(events.c.task_id == task.id, events.c.code != REPLIED)
    query = (
        sa.select(*ledger.c["owner", "agent", "model", "at", "repository_id"])
        .join_from(schema.tasks, ledger, ledger.c.id == last_call.scalar_subquery())
        .where(task.state.in_(WORKING), ledger.c.at > last_event.scalar_subquery())
    )
    held = kill_switch.paused(db)
    rows = (row for part in parts_of(scope) for row in db.execute(query.where(part)))
    calls = {row.owner: row for row in rows if not {kill_switch.EVERYTHING, row.repository_id} & held.keys()}
    found = tasks.select(db, task.id.in_(calls)) if calls else []
    return [RunningAgent(each, calls[each.id].agent, calls[each.id].model, calls[each.id].at) for each in found]


def agent_endings(db: sa.Connection, scope: Scope, since: float) -> Counter[str]:
    recent = sa.select(events.c.details).where(events.c.agent.is_not(None), events.c.at > since)
    if scope.repositories is not None:
        seen = sa.select(sa.or_(*parts_of(scope))).where(schema.tasks.c.id == events.c.task_id)
        recent = recent.where(seen.scalar_subquery())
    return Counter(details["ending"] for details in db.scalars(recent) if "ending" in details)


def queue(db: sa.Connection, scope: Scope, now: float) -> dict[str, Any]:
    """How many jobs are due, being retried, held and dead, and since when the oldest has been due."""
    seen = (covers(scope, jobs.c.repository_id), jobs.c.kind != "schedule")
    kinds = {
        "due": (jobs.c.status == "waiting") & (jobs.c.due_at <= now),
        "retrying": (jobs.c.status == "waiting") & (jobs.c.due_at > now) & jobs.c.error.is_not(None),
        "held": jobs.c.status == "held",
        "dead": jobs.c.status == "dead",
    }
    # Several wake-ups of one task are one piece of work.
    work = sa.func.coalesce(jobs.c.delivery_id, "") + jobs.c.kind + jobs.c.name
    counts = [sa.select(sa.func.count(work.distinct())).where(kind, *seen).label(name) for name, kind in kinds.items()]
    oldest = sa.select(sa.func.min(jobs.c.due_at)).where(kinds["due"], *seen).label("oldest")
    return dict(db.execute(sa.select(*counts, oldest)).mappings().one())


def repositories(db: sa.Connection) -> dict[int, str]:
    """The repositories that have a task, found by hopping along an index."""
    task = schema.tasks.c
    first = sa.select(sa.func.min(task.repository_id).label("id")).where(task.repository_id > 0).cte(recursive=True)
    following = sa.select(sa.func.min(task.repository_id)).where(task.repository_id > first.c.id)
    ids = first.union_all(sa.select(following.scalar_subquery()).where(first.c.id.is_not(None)))
    name = sa.select(task.repository).where(task.repository_id == ids.c.id).limit(1)
    return {row[0]: row[1] for row in db.execute(sa.select(ids.c.id, name.scalar_subquery())) if row[0]}


@dataclass(frozen=True)
class TaskLog:
    """What one task has done, for its page."""

    events: Sequence[Any]
    # The model calls, summed by agent and model.
    spending: Sequence[Any]
    # The names of the transcripts, oldest first.
    conversations: Sequence[str]
    last_call: Any
    stuck: Sequence[Any]


def log_of(db: sa.Connection, task_id: str) -> TaskLog:
    of_task, said = ledger.c.owner == task_id, transcripts.c
    sums = (sa.func.sum(column).label(column.name) for column in ledger.c if column.name.endswith(("usd", "tokens")))
    spending = sa.select(ledger.c.agent, ledger.c.model, sa.func.count().label("calls"), *sums).where(of_task)
    names = sa.select(said.name).where(said.owner == task_id).group_by(said.name).order_by(sa.func.min(said.id))
    work = sa.select(jobs).where(jobs.c.key.in_([f"advance:{task_id}", f"publish:{task_id}"]))
    return TaskLog(
        db.execute(sa.select(events).where(events.c.task_id == task_id).order_by(events.c.id)).all(),
        db.execute(spending.group_by(ledger.c.agent, ledger.c.model).order_by(sa.func.min(ledger.c.id))).all(),
        db.scalars(names).all(),
        db.execute(sa.select(ledger.c.agent, ledger.c.at).where(of_task).order_by(ledger.c.id.desc()).limit(1)).first(),
        [job for job in db.execute(work) if job.error and job.status != "done"],
    )


def recent_deliveries(db: sa.Connection, scope: Scope, before: float | None, *, show: str = "") -> list[Json]:
    """A page of deliveries, and one more: the webhooks, those that are `waiting` or held, or `all`."""
    columns = schema.deliveries.c
    older = [columns.received_at < before] if before else []
    if show == "waiting":  # The scope is put on the few jobs, so that the search begins with them.
        queued = jobs.c.status.in_(("waiting", "held")) & covers(scope, jobs.c.repository_id)
        shown: sa.ColumnElement[bool] = columns.id.in_(sa.select(jobs.c.delivery_id).where(queued))
    else:
        shown = covers(scope, columns.repository_id) & (sa.true() if show == "all" else deliveries.FROM_OUTSIDE)
    return deliveries.select(db, shown, *older, limit=PAGE + 1)


def dead_letters(db: sa.Connection, scope: Scope, before: float | None) -> list[Json]:
    repository = sa.func.coalesce(schema.deliveries.c.repository, schema.tasks.c.repository).label("repository")
    query = (
        sa.select(jobs, schema.deliveries.c.event, repository)
        .outerjoin_from(jobs, schema.deliveries, schema.deliveries.c.id == jobs.c.delivery_id)
        .outerjoin(schema.tasks, schema.tasks.c.id == jobs.c.name)
        .where(jobs.c.status == "dead", covers(scope, jobs.c.repository_id))
        .where(*([jobs.c.due_at < before] if before else []))
    )
    return as_dicts(db, query.order_by(jobs.c.due_at.desc()).limit(PAGE + 1))
