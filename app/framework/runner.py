"""Runs one job of any kind, and stores how it ended."""

import asyncio
import math
from dataclasses import replace

import sqlalchemy as sa
from structlog.contextvars import bind_contextvars

from autodev.app.core import lease
from autodev.app.core.delivery import Delivery
from autodev.app.core.errors import Held, Ignored, IgnoredAlike, Refused, RetryLater, Superseded
from autodev.app.core.logs import logger
from autodev.app.core.task import ERROR, Reason, State, Task
from autodev.app.framework.context import Context
from autodev.app.framework.ignoring import on_one_line
from autodev.app.framework.schedules import PeriodicJob
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Kind, Publication, Step, abandon
from autodev.app.framework.takeovers import removing_duplicates
from autodev.app.github.api import DENIED, NoAccess
from autodev.app.runtime.events import announcement
from autodev.app.runtime.node import Node
from autodev.app.runtime.registry import Route
from autodev.app.runtime.retries import LONGEST_WAIT, after_failure
from autodev.app.store import deliveries, jobs, kill_switch, tasks
from autodev.app.store.jobs import Job, JobKind

log = logger(__name__)

HANDLER_SECONDS = 300
SCHEDULE_RETRY_SECONDS = 300
DEAD_LETTER = "dead_letter"


async def run_job(node: Node, job: Job) -> None:
    """Run a job and finish it; or park it during a pause, postpone it, or make it a dead letter."""
    bind_contextvars(job=job.kind, delivery_id=job.delivery_id)
    runners = {
        JobKind.HANDLE: _handle,
        JobKind.ADVANCE: _advance,
        JobKind.PUBLISH: _publish,
        JobKind.SCHEDULE: _run_periodic,
    }
    try:
        if job.kind in (JobKind.ADVANCE, JobKind.PUBLISH):
            await node.database.read(kill_switch.require_running, job.repository_id)
        async with removing_duplicates(node, job), node.telemetry.running(job):
            await runners[job.kind](node, job)
    except Held:
        await node.database.write(kill_switch.hold_job, job)
    except lease.TakenOver:
        raise
    except Superseded:
        await node.database.write(jobs.finish, job)
    except Exception as error:
        await _failed(node, job, error)
    except asyncio.CancelledError:
        if (current := asyncio.current_task()) and current.cancelling():
            raise
        await _failed(node, job, RuntimeError("The job awaited something that was cancelled."))


def _delivery_unless_paused(db: sa.Connection, job: Job) -> Delivery:
    assert job.delivery_id
    kill_switch.require_running(db, job.repository_id)
    return deliveries.get(db, job.delivery_id)


async def _handle(node: Node, job: Job) -> None:
    """Give a stored delivery to one handler."""
    delivery = await node.database.read(_delivery_unless_paused, job)
    handler = node.plugins.named(Route).get(job.name)
    if handler is None:
        raise LookupError(f"No loaded plugin has the handler {job.name}")
    reason = None
    try:
        await _call(node, job, handler, delivery)
        log.info("handled", name=delivery.name, handler=job.name)
    except Ignored as ignored:
        reason = on_one_line(node.redact(str(ignored)))
        log.info("ignored", name=delivery.name, handler=job.name, reason=reason)
        if isinstance(ignored, IgnoredAlike):
            return await node.database.write(deliveries.ignore_alike, job, delivery.topic, reason, ignored.before)
    return await node.database.write(jobs.finish, job, reason)


async def _call(node: Node, job: Job, handler: Route, delivery: Delivery) -> None:
    if delivery.repository and not await node.github.allows(delivery.repository.name):
        raise Ignored(f"{delivery.repository.name} is not in AUTODEV_ALLOWED_REPOS.")
    async with asyncio.timeout(HANDLER_SECONDS):
        try:
            await handler.run(Context(node, delivery, job.name, job.due_at))
        except (NoAccess, Refused) as error:
            await handler.run(Context(node, await _after_move(node, delivery, error), job.name, job.due_at))


async def _after_move(node: Node, delivery: Delivery, error: NoAccess | Refused) -> Delivery:
    """The delivery with its repository's new name, if a move explains the error. Otherwise raise the true cause."""
    was, denied = delivery.repository, isinstance(error, NoAccess) or error.status in DENIED
    if not (denied and was and was.installation_id) or (found := await node.tasks.relocate(was)) == was:
        raise error
    return delivery.moved_to(found)


async def _advance(node: Node, job: Job) -> None:
    """Run the step for a task's present state, and store its outcome."""
    task, inbox = await node.database.write(tasks.claim, job.name)
    task = await _locate(node, job, task)
    step = node.plugins.named(Kind)[task.kind].steps.get(task.state)
    if step is None:
        return await node.database.write(jobs.finish, job)
    with node.dispatcher.watching(task):
        outcome = await step(Step(node, task, inbox))
    reason = outcome.reason and replace(outcome.reason, text=node.redact(outcome.reason.text))
    outcome = replace(outcome, reason=reason)
    await node.database.write(tasks.conclude, task, outcome, job, node.clock.now())
    if outcome.state != task.state:
        log.info("task moved", state=outcome.state, reason=reason.text if reason else "")
    return None


async def _publish(node: Node, job: Job) -> None:
    """Make the outside show a task as it is now."""
    task = await _locate(node, job, await node.database.read(tasks.get, job.name))
    await node.plugins.named(Kind)[task.kind].publish(await Publication.of(node, task))
    await node.database.write(jobs.finish, job)


async def _run_periodic(node: Node, job: Job) -> None:
    """Run a periodic job, and queue its next run."""
    if periodic := node.plugins.named(PeriodicJob).get(job.name):
        longest = math.inf
        try:
            await periodic.run(node)
        except lease.TakenOver:
            raise
        except Exception:
            log.exception("schedule failed; it runs again soon", schedule=job.name)
            longest = SCHEDULE_RETRY_SECONDS
        due_at = node.clock.now() + min(periodic.seconds(node), longest)
        await node.database.write(jobs.add, JobKind.SCHEDULE, job.name, due_at)
    await node.database.write(jobs.finish, job)


async def _locate(node: Node, job: Job, task: Task) -> Task:
    """Return the task with its repository's present name, which is looked up again after a failure."""
    bind_contextvars(task_id=task.id, delivery_id=task.delivery_id)
    repository = task.subject.repository
    if repository is None:
        return task
    if job.attempts:
        repository = await node.tasks.relocate(repository)
    if not await node.github.allows(repository.name):
        # Waiting undoes nothing if the setting was a slip.
        raise RetryLater(LONGEST_WAIT, f"{repository.name} is not in AUTODEV_ALLOWED_REPOS.")
    return replace(task, subject=replace(task.subject, repository=repository))


async def _failed(node: Node, job: Job, error: Exception) -> None:
    """Retry a job that raised, or give it up."""
    settings, database = node.settings, node.database
    cause = node.redact(str(error) or type(error).__name__)
    if retry := after_failure(
        error, job.attempts, early=job.early, most=settings.job_attempts, first_wait=settings.retry_seconds
    ):
        log.warning("job postponed", cause=cause, seconds=retry.seconds, exc_info=not isinstance(error, RetryLater))
        await database.write(jobs.postpone, job, node.clock.now() + retry.seconds, retry.attempts, cause)
    elif isinstance(error, NoAccess) and await _ends_with_its_task(node, job):
        log.warning("access to the repository has not come back", cause=cause)
        if job.kind == JobKind.ADVANCE:
            await abandon(Service(node), job.name, cause)
        await database.write(jobs.finish, job)
    else:
        log.exception("job is now a dead letter")
        if job.kind == JobKind.ADVANCE:
            reason = Reason(ERROR, f"A step failed {job.attempts + 1} times. The last error: {cause}")
            await database.write(tasks.end, job.name, None, State.FAILED, reason, node.clock.now())
        elif job.kind == JobKind.PUBLISH:
            await _publish_later(node, await node.tasks.get(job.name))
        await _to_dead_letter(node, job, cause)


async def _publish_later(node: Node, task: Task) -> None:
    """Try again to show a live task, ever more seldom. Its next step, which would do so, may be a week away."""
    if task.state.live:
        now = node.clock.now()
        due_at = now + max(now - task.changed_at, LONGEST_WAIT)
        await node.database.write(jobs.add, JobKind.PUBLISH, task.id, due_at, task.subject.repository)


async def _ends_with_its_task(node: Node, job: Job) -> bool:
    """Whether to drop a job whose repository stays out of reach. An event or an unshown result awaits a replay."""
    if job.kind == JobKind.PUBLISH:
        return (await node.tasks.get(job.name)).state not in (State.COMPLETED, State.FAILED)
    return job.kind == JobKind.ADVANCE


async def _to_dead_letter(node: Node, job: Job, cause: str) -> None:
    """Make the job a dead letter, and announce that in the same transaction."""
    now = node.clock.now()
    of_task = job.kind in (JobKind.ADVANCE, JobKind.PUBLISH)
    letter = {"id": job.rows[0], "kind": job.kind, "name": job.name, "error": cause, "attempts": job.attempts + 1}
    letter |= {"task_id": job.name if of_task else None, "delivery_id": job.delivery_id}
    delivery = announcement(DEAD_LETTER, f"{job.rows[0]}:{now}", letter)
    # A handler of dead letters that fails would otherwise announce itself for ever.
    about_another = (job.delivery_id or "").startswith(announcement(DEAD_LETTER, "", {}).id)
    handlers = {} if about_another else node.plugins.jobs_for(delivery)

    def bury(db: sa.Connection) -> str:
        jobs.bury(db, job, cause)
        stored = handlers and deliveries.add(db, [deliveries.arrival(delivery, handlers, now)])[0]
        return "stored" if stored else "ignored"

    await node.telemetry.received(delivery, node.database.write(bury))
