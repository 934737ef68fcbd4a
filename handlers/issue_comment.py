"""Comments that are no command: a writer's can answer the planner's question, and later agents read it."""

from autodev.agents.roles.coder import Feedback
from autodev.app import Context, Router
from autodev.app.framework.command_text import parse_command
from autodev.app.github.models import Comment
from autodev.app.github.visible import visible
from autodev.handlers.pipeline.lookup import task_at
from autodev.handlers.pipeline.starting import refusal_by_teams
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.governance import InboxMessage

router = Router()


@router.on("issue_comment.created")
async def listen(ctx: Context) -> None:
    """Pass a writer's comment to the live task. Unless it answers a question, it starts no work."""
    comment = Comment.model_validate(ctx.payload["comment"])
    task = await task_at(ctx.service, ctx.subject) if ctx.sender and not parse_command(comment.body) else None
    if not (ctx.sender and task and task.state.live and await ctx.repo.can_write(ctx.sender)):
        return
    # Even without its words, a comment shows that people have not abandoned the task.
    data, message = TaskData.of(task), InboxMessage(kind="activity")
    words = visible(comment.body) if data.work.question or ctx.subject.key == task.subject.key else ""
    if words and not await refusal_by_teams(ctx.repo, data.config.allowed_teams, ctx.sender):
        message.feedback = [Feedback("answer", words, author=ctx.sender)]
        if data.work.question:
            await ctx.repo.comments.acknowledge(comment.id)
            message.kind = "answer"
    await ctx.service.tasks.send_message(task, message.model_dump(), cause=f"comment:{comment.id}")
