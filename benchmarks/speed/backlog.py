"""Fills an organisation with waiting pull requests, by copying a task that has just been handed over."""

import json

import sqlalchemy as sa

from autodev.app.core.task import RepositoryRef, State, Subject, Task
from autodev.app.store import jobs, schema, tasks
from autodev.app.testing.github import Repository
from autodev.handlers.pipeline.waiting import glance_at
from autodev.handlers.task import timing
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.settings import BotSettings

from .organisation import CI_JOBS, Organisation


def _copy(original: Task, repo: Repository, name: str) -> tuple[Subject, TaskData]:
    """An issue, a branch, a pull request and its checks on GitHub, and the data of a task that made them."""
    issue = repo.open_issue(f"Write {name}", labels=["auto-dev", "autodev:review"])
    head = repo.push(f"autodev/{name}", {f"{name}.txt": "hello\n"}).sha
    pull = repo.open_pull(f"autodev/{name}", by=repo.github.bot)
    repo.add_run(head, jobs=dict.fromkeys(CI_JOBS, "success"))
    data = TaskData.model_validate_json(json.dumps(original.data).replace(original.data["branch"]["head"], head))
    data.branch.name, data.branch.base, data.pull.number = pull.head, pull.base_sha, pull.number
    return Subject.issue(RepositoryRef(repo.installation.id, repo.id, repo.full_name), issue.number), data


def _store(db: sa.Connection, original: Task, subject: Subject, data: TaskData, now: float) -> None:
    """As the hand-over leaves a task: with its timer, and nothing to publish."""
    state, by = State.WAITING_HUMAN_REVIEW, original.authorised_by
    stored = data.model_dump(mode="json")
    task = tasks.start(
        db, original.kind, subject, state=state, data=stored, by=by, cause=subject.key, delivery_id=None, now=now
    )
    keys = [jobs.key_of(kind, task.id) for kind in (jobs.JobKind.ADVANCE, jobs.JobKind.PUBLISH)]
    db.execute(schema.jobs.delete().where(schema.jobs.c.key.in_(keys)))
    seconds = timing.seconds_to_next_look(state, data, data.ci.verdict, BotSettings.load({}), now)
    jobs.add(db, jobs.JobKind.ADVANCE, task.id, now + seconds, subject.repository)


async def fill(organisation: Organisation, original: Task, count: int, oldest: float) -> None:
    """Add `count` of all ages up to `oldest`. GitHub sends no webhook for them."""
    github, service, now = organisation.github, organisation.harness.service, organisation.clock.now()
    events, github.events = github.events, set()
    copies: dict[RepositoryRef, list[tuple[Task, TaskData]]] = {}
    for number in range(count):
        subject, data = _copy(original, organisation.pick(), f"copy-{number}")
        data.work.active_at = data.ci.since = now - oldest * number / count
        task = Task(**vars(original) | {"id": subject.key, "subject": subject})
        copies.setdefault(subject.repository, []).append((task, data))
    github.events = events
    for repository, waiting in copies.items():
        organisation.clock.advance(1)  # GitHub mints at most 180 tokens a minute.
        glances = await glance_at(service, service.github.repository(repository), waiting, waits=[0])
        for task, data in waiting:
            data.ci.seen = glances[task.id].fingerprint

    def store(db: sa.Connection) -> None:
        for waiting in copies.values():
            for task, data in waiting:
                _store(db, original, task.subject, data, now)

    await service.database.write(store)
