"""Comments, descriptions and edits that hold no command: plain words to the App, and answers to its question."""

from autodev.app import Context, Router
from autodev.app.core.errors import Ignored
from autodev.app.framework import posts
from autodev.app.framework.command_text import mentions, parse_command
from autodev.app.framework.router import OnlyIf
from autodev.app.github.models import Place
from autodev.handlers.pipeline.listening import Listener
from autodev.handlers.pipeline.lookup import task_at
from autodev.handlers.task.hearing import respond
from autodev.handlers.views import ignored

router = Router()


@router.on(*posts.OTHER_EVENTS)
async def listen(ctx: Context) -> None:
    """Act on a person's words. Those that name no App and are no comment at a live task cost no request."""
    post = posts.post_in(ctx.event, ctx.payload)
    if not (ctx.sender and post) or parse_command(post.body):
        raise Ignored
    is_comment = post.place == Place.COMMENT and post.before is None
    task = await task_at(ctx.service, ctx.subject) if is_comment else None
    is_live = task and task.state.live
    if not (is_live or ("@" in post.body and mentions(post.body, (await ctx.repo.identity()).slug))):
        raise Ignored(ignored.NOT_ADDRESSED)
    listener = await Listener.of(ctx, [post])
    await listener.act(post, respond(post, listener.voice, listener.setting))


router.supply(OnlyIf(listen, posts.may_address))
