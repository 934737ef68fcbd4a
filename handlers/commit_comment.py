"""Comments on commits. No task can live there, so a writer who addresses AutoDev is told where to ask."""

from autodev.app import Context, Router
from autodev.app.framework.command_text import mentions, parse_command
from autodev.app.github.models import Comment
from autodev.handlers.views import replies

router = Router()


@router.on("commit_comment.created")
async def redirect(ctx: Context) -> None:
    comment, commit = Comment.model_validate(ctx.payload["comment"]), ctx.payload["comment"]["commit_id"]
    is_addressed = parse_command(comment.body) or mentions(comment.body, (await ctx.repo.identity()).slug)
    if is_addressed and ctx.sender and await ctx.repo.can_write(ctx.sender):
        await ctx.repo.comments.on_commit(commit, f"reply:commit:{comment.id}", replies.NOT_ON_COMMITS)
