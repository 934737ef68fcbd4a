"""Runs one job of any kind, and stores how it ended."""

import asyncio
import math
from dataclasses import replace
from typing import TYPE_CHECKING

import sqlalchemy as sa
from structlog.contextvars import bind_contextvars

from autodev.app.core.errors import Held, Refused, RetryLater, Superseded
from autodev.app.core.logs import logger
from autodev.app.core.states import State
from autodev.app.core.task import Task
from autodev.app.framework.bot_context import Context
from autodev.app.framework.steps import Step
from autodev.app.github.access import DENIED
from autodev.app.github.api import NoAccess
from autodev.app.runtime.announcements import announcement
from autodev.app.runtime.retries import LONGEST_WAIT, after_failure
from autodev.app.runtime.strays import RepairingPublication, withdrawing
from autodev.app.sources.event import Event
from autodev.app.store import deliveries, jobs, lease, switch, tasks
from autodev.app.store.jobs import Job, JobKind

if TYPE_CHECKING:
    from autodev.app.service import Service

log = logger(__name__)

HANDLER_SECONDS = 300
SCHEDULE_RETRY_SECONDS = 300
DEAD_LETTER = "dead_letter"


async def run_job(service: "Service", job: Job) -> None:
    bind_contextvars(job=job.kind, delivery_id=job.delivery_id)
    kinds = {JobKind.HANDLE: _handle, JobKind.ADVANCE: _advance, JobKind.PUBLISH: _publish, JobKind.SCHEDULE: _schedule}
    try:
        if job.kind in (JobKind.ADVANCE, JobKind.PUBLISH):
            await service.database.read(switch.require_running, job.repository_id)
        async with withdrawing(service, job), service.telemetry.running(job):
            await kinds[job.kind](service, job)
    except Held:
        await service.database.write(switch.rest, job)
    except lease.TakenOver:
        raise
    except Superseded:
        await service.database.write(jobs.finish, job)
    except Exception as error:
        await _failed(service, job, error)
    except asyncio.CancelledError:
        if (current := asyncio.current_task()) and current.cancelling():
            raise
        await _failed(service, job, RuntimeError("The job awaited something that was cancelled."))


def _event_unless_held(db: sa.Connection, job: Job) -> Event:
    assert job.delivery_id
    switch.require_running(db, job.repository_id)
    return deliveries.get(db, job.delivery_id)


async def _handle(service: "Service", job: Job) -> None:
    event = await service.database.read(_event_unless_held, job)
    handler = service.plugins.handlers.get(job.name)
    if handler is None:
        raise LookupError(f"No loaded plugin has the handler {job.name}")
    if event.repository and not await service.github.allows(event.repository.name):
        log.info("repository is not in AUTODEV_ALLOWED_REPOS", repository=event.repository.name)
    else:
        async with asyncio.timeout(HANDLER_SECONDS):
            try:
                await handler(Context(service, event, job.name, job.due_at))
            except (NoAccess, Refused) as error:
                await handler(Context(service, await _followed(service, event, error), job.name, job.due_at))
        log.info("handled", name=event.name, handler=job.name)
    await service.database.write(jobs.finish, job)


async def _followed(service: "Service", event: Event, error: NoAccess | Refused) -> Event:
    """The event, if its repository has since moved. Otherwise raises the true cause, such as a suspension."""
    was, denied = event.repository, isinstance(error, NoAccess) or error.status in DENIED
    if not (denied and was and was.installation_id) or (found := await service.tasks.relocate(was)) == was:
        raise error
    return event.moved_to(found)


async def _advance(service: "Service", job: Job) -> None:
    task, inbox = await service.database.write(tasks.claim, job.name)
    task = await _locate(service, job, task)
    step = service.plugins.kinds[task.kind].steps.get(task.state)
    if step is None:
        return await service.database.write(jobs.finish, job)
    with service.dispatcher.watching(task):
        outcome = await step(Step(service, task, inbox))
    outcome = replace(outcome, reason=service.redact(outcome.reason))
    await service.database.write(tasks.conclude, task, outcome, job, service.clock.now())
    if outcome.state != task.state:
        log.info("task moved", state=outcome.state, reason=outcome.reason)
    return None


async def _publish(service: "Service", job: Job) -> None:
    task = await _locate(service, job, await service.database.read(tasks.get, job.name))
    await service.plugins.kinds[task.kind].publish(await RepairingPublication.of(service, task))
    await service.database.write(jobs.finish, job)


async def _schedule(service: "Service", job: Job) -> None:
    if schedule := service.plugins.schedules.get(job.name):
        longest = math.inf
        try:
            await schedule.run(service)
        except lease.TakenOver:
            raise
        except Exception:
            log.exception("schedule failed; it runs again soon", schedule=job.name)
            longest = SCHEDULE_RETRY_SECONDS
        due_at = service.clock.now() + min(schedule.seconds(service), longest)
        await service.database.write(jobs.add, JobKind.SCHEDULE, job.name, due_at)
    await service.database.write(jobs.finish, job)


async def _locate(service: "Service", job: Job, task: Task) -> Task:
    """After a failure, first find out whether the repository was renamed, transferred or taken away."""
    bind_contextvars(task_id=task.id, delivery_id=task.delivery_id)
    repository = task.subject.repository
    if repository is None:
        return task
    if job.attempts:
        repository = await service.tasks.relocate(repository)
    if not await service.github.allows(repository.name):
        # Waiting undoes nothing if the setting was a slip.
        raise RetryLater(LONGEST_WAIT, f"{repository.name} is not in AUTODEV_ALLOWED_REPOS.")
    return replace(task, subject=replace(task.subject, repository=repository))


async def _failed(service: "Service", job: Job, error: Exception) -> None:
    settings, database = service.settings, service.database
    cause = service.redact(str(error) or type(error).__name__)
    if retry := after_failure(
        error, job.attempts, early=job.early, most=settings.job_attempts, first_wait=settings.retry_seconds
    ):
        log.warning("job postponed", cause=cause, seconds=retry.seconds, exc_info=not isinstance(error, RetryLater))
        await database.write(jobs.postpone, job, service.clock.now() + retry.seconds, retry.attempts, cause)
    elif isinstance(error, NoAccess) and await _ends_with_its_task(service, job):
        log.warning("access to the repository has not come back", cause=cause)
        if job.kind == JobKind.ADVANCE:
            await service.tasks.abandon(job.name, cause)
        await database.write(jobs.finish, job)
    else:
        log.exception("job is now a dead letter")
        if job.kind == JobKind.ADVANCE:
            reason = f"A step failed {job.attempts + 1} times. The last error: {cause}"
            await database.write(tasks.end, job.name, None, State.FAILED, reason, service.clock.now())
        await _bury(service, job, cause)


async def _ends_with_its_task(service: "Service", job: Job) -> bool:
    """A task whose repository stays out of reach is cancelled. An event or an unshown result awaits a replay."""
    if job.kind == JobKind.PUBLISH:
        return (await service.tasks.get(job.name)).state not in (State.COMPLETED, State.FAILED)
    return job.kind == JobKind.ADVANCE


async def _bury(service: "Service", job: Job, cause: str) -> None:
    now = service.clock.now()
    of_task = job.kind in (JobKind.ADVANCE, JobKind.PUBLISH)
    letter = {"id": job.rows[0], "kind": job.kind, "name": job.name, "error": cause, "attempts": job.attempts + 1}
    letter |= {"task_id": job.name if of_task else None, "delivery_id": job.delivery_id}
    event = announcement(DEAD_LETTER, f"{job.rows[0]}:{now}", letter)
    # A handler of dead letters that fails would otherwise announce itself for ever.
    about_another = (job.delivery_id or "").startswith(announcement(DEAD_LETTER, "", {}).id)
    handlers = {} if about_another else service.plugins.jobs_for(event)

    def bury(db: sa.Connection) -> str:
        jobs.bury(db, job, cause)
        return "stored" if handlers and deliveries.add(db, [deliveries.Arrival(event, handlers, now)])[0] else "ignored"

    await service.telemetry.received(event, service.database.write(bury))
