"""Pull requests: merging or closing one ends its task, and any other change wakes it."""

from autodev.app import Context, Router
from autodev.app.core.errors import Declined, Ignored
from autodev.app.github.models import Pull
from autodev.handlers.pipeline import stale_reads
from autodev.handlers.pipeline.lookup import branch_link, end_if_over, task_of_pull
from autodev.handlers.pipeline.per_repository import change_history
from autodev.handlers.pipeline.publish import MARKED_READY
from autodev.handlers.pipeline.starting import TaskRequest, authorise_writer, require_writer, start_task
from autodev.handlers.pipeline.waiting import wake_conflicting
from autodev.handlers.task.endings import ReasonCode
from autodev.handlers.task.governance import InboxMessage
from autodev.handlers.views import ignored

router = Router()


@router.on("pull_request.closed")
async def closed(ctx: Context) -> None:
    pull = Pull.model_validate(ctx.payload["pull_request"])
    over = [await end_if_over(ctx, link) for link in (branch_link(ctx, pull), ctx.subject.key)]
    woke_others = pull.merged and await wake_conflicting(ctx)
    if not (any(over) or woke_others):
        raise Ignored(ignored.ENDS_NO_TASK)


@router.on("pull_request.opened", "pull_request.reopened", "pull_request.synchronize", "pull_request.ready_for_review")
async def changed(ctx: Context) -> None:
    if (task := await task_of_pull(ctx)) is None:
        raise Ignored(ignored.NO_TASK_OF_PULL)
    # The task knows of its own changes, unless one landed just as it was cancelled.
    if task.state.live and ctx.payload["sender"]["login"] == (await ctx.repo.identity()).login:
        raise Ignored(ignored.OWN_DOING)
    if ctx.payload["action"] == "ready_for_review":
        await ctx.service.storage(task.id).put(MARKED_READY, True)
    await ctx.service.tasks.wake([task])


@router.on("pull_request.reopened")
async def reopened(ctx: Context) -> None:
    """Take up the task that closing cancelled. Closing and reopening is a common way to run CI again."""
    task = await task_of_pull(ctx)
    if task is None or task.reason_code != ReasonCode.PULL_CLOSED:
        raise Ignored
    await require_writer(ctx)
    if (await ctx.repo.pulls.get(ctx.number)).state != "open":
        stale_reads.wait_for_github(ctx, "reopened")
        raise Ignored(ignored.OUTDATED)
    try:
        # Reopening asks for no change, so it does not bar the person from approving as somebody independent.
        allowed = await authorise_writer(ctx.service, ctx.repo, task.authorised_by)
        # It was no failure after all.
        await change_history(ctx.service, ctx.repo.ref, lambda history: history.without(f"{task.id}/{task.run}"))
        cause = f"delivery:{ctx.delivery_id}"
        await start_task(ctx.service, TaskRequest.rerun(task, allowed, cause, private=ctx.private))
    except Declined as refusal:
        await ctx.comment(str(refusal))
        raise Ignored(str(refusal)) from None


@router.on("pull_request.dequeued")
async def dequeued(ctx: Context) -> None:
    """Tell the task that the merge queue has dropped its pull request."""
    if not ((task := await task_of_pull(ctx)) and task.state.live):
        raise Ignored(ignored.NO_TASK_OF_PULL)
    message = InboxMessage(kind="ejected", head=ctx.payload["pull_request"]["head"]["sha"])
    await ctx.service.tasks.send_message(task, message.model_dump(), cause=ctx.delivery_id)
