"""Comments on commits. No task can live there, so a writer who addresses AutoDev is told where to ask."""

from autodev.app import Context, Router
from autodev.app.core.errors import Ignored
from autodev.app.framework.command_text import mentions, parse_command
from autodev.app.github.models import Comment
from autodev.handlers.pipeline.starting import require_writer
from autodev.handlers.views import ignored, replies

router = Router()


@router.on("commit_comment.created")
async def redirect(ctx: Context) -> None:
    comment, commit = Comment.model_validate(ctx.payload["comment"]), ctx.payload["comment"]["commit_id"]
    if not (parse_command(comment.body) or mentions(comment.body, (await ctx.repo.identity()).slug)):
        raise Ignored(ignored.NOT_ADDRESSED)
    await require_writer(ctx)
    await ctx.repo.comments.on_commit(commit, f"reply:commit:{comment.id}", replies.NOT_ON_COMMITS)
    raise Ignored(replies.NOT_ON_COMMITS)
