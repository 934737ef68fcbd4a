"""Reviews: a writer who requests changes starts one revision."""

from autodev.agents.roles.coder import Feedback
from autodev.app import Context, Router
from autodev.app.core.errors import Declined
from autodev.app.core.task import State
from autodev.app.github.models import Review
from autodev.app.github.visible import visible
from autodev.handlers.pipeline import stale_reads
from autodev.handlers.pipeline.lookup import task_of_pull
from autodev.handlers.pipeline.starting import TaskRequest, authorise_writer, start_task
from autodev.handlers.task.governance import InboxMessage

router = Router()


@router.on("pull_request_review.submitted")
async def reviewed(ctx: Context) -> None:
    review, task = Review.model_validate(ctx.payload["review"]), await task_of_pull(ctx)
    # After a cancellation the pull request is people's own, and reviewing it must not bring AutoDev back.
    if task is None or task.state in (State.COMPLETED, State.CANCELLED):
        return None
    if not (ctx.sender and await ctx.repo.can_write(ctx.sender)):
        return None
    cause = f"review:{review.id}"
    if review.state.upper() != "CHANGES_REQUESTED" or ctx.payload["pull_request"]["state"] != "open":
        return await ctx.service.tasks.send_message(task, InboxMessage(kind="activity").model_dump(), cause=cause)
    inline, complete = await ctx.repo.pulls.comments_of(ctx.number, review.id)
    if not (complete and (inline or review.body)):  # GitHub allows no empty request for changes.
        stale_reads.wait_for_github(ctx, "review")
    feedback = [
        Feedback(f"thread-{said.id}", visible(said.body), said.path, said.line or said.original_line, ctx.sender)
        for said in inline
    ]
    if words := visible(review.body):
        feedback.insert(0, Feedback(f"review-{review.id}", words, author=ctx.sender))
    try:
        allowed = await authorise_writer(ctx.service, ctx.repo, ctx.sender)
        if not task.state.live:
            await start_task(ctx.service, TaskRequest.rerun(task, allowed, cause, private=ctx.private))
    except Declined as refusal:
        return await ctx.comment(str(refusal))
    message = InboxMessage(kind="request", feedback=feedback)
    return await ctx.service.tasks.send_message(task, message.model_dump(), cause=cause)
