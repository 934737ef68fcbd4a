"""Reviews, with their comments on lines: a writer's notes or request for changes start one revision."""

from autodev.app import Context, Router
from autodev.app.core.errors import Ignored
from autodev.app.framework import posts
from autodev.app.framework.ignoring import each_in_turn
from autodev.handlers.pipeline.listening import Listener
from autodev.handlers.pipeline.lookup import task_at
from autodev.handlers.task.hearing import respond_to_review
from autodev.handlers.views import ignored

router = Router()


@router.on(posts.REVIEW_EVENT)
async def reviewed(ctx: Context) -> None:
    is_own = ctx.payload["sender"]["login"] == (await ctx.repo.identity()).login
    if is_own or not (ctx.sender or await task_at(ctx.service, ctx.subject)):
        raise Ignored(ignored.OWN_DOING if is_own else ignored.FROM_BOT)
    listener = await Listener.of(ctx, await posts.posts_in(ctx))
    if not (responses := respond_to_review(listener.posts, listener.voice, listener.setting)):
        raise Ignored(listener.why_unheard)
    await each_in_turn(listener.act(post, response) for post, response in responses)
