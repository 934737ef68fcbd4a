"""Reviews, with their comments on lines: a writer's notes or request for changes start one revision."""

from autodev.app import Context, Router
from autodev.app.framework import posts
from autodev.handlers.pipeline.listening import Listener
from autodev.handlers.pipeline.lookup import task_at
from autodev.handlers.task.hearing import respond_to_review

router = Router()


@router.on(posts.REVIEW_EVENT)
async def reviewed(ctx: Context) -> None:
    is_own = ctx.payload["sender"]["login"] == (await ctx.repo.identity()).login
    if is_own or not (ctx.sender or await task_at(ctx.service, ctx.subject)):
        return
    listener = await Listener.of(ctx, await posts.posts_in(ctx))
    for post, response in respond_to_review(listener.posts, listener.voice, listener.setting):
        await listener.act(post, response)
