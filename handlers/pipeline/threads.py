"""Reads a pull request's review threads for the coder."""

from collections.abc import Collection, Sequence

from autodev.agents.roles.coder import Feedback
from autodev.app import Context
from autodev.app.framework.posts import wait_if_recent
from autodev.app.github.models import Place, Post, Thread
from autodev.app.github.repository import Repository
from autodev.handlers.pipeline.starting import refusal_by_teams
from autodev.handlers.task import hearing
from autodev.handlers.task.config.model import Config


async def waiting_threads(
    repo: Repository, threads: Sequence[Thread], config: Config, *, asked: int = 0, also: Collection[str] = ()
) -> list[Feedback]:
    """Those in which a writer, a trusted bot or one of `also` awaits an answer, and that of the comment `asked`."""
    app, trusted = await repo.identity(), set(also)
    threads = [each for each in threads if not each.resolved or each.holds(asked)]
    for login, user in {said.user.login: said.user for each in threads for said in each.comments}.items():
        if login in trusted or login == app.login:
            continue
        if hearing.is_listed(user, config.trusted_bots) or (
            user.is_person
            and await repo.can_write(login)
            and not await refusal_by_teams(repo, config.allowed_teams, login)
        ):
            trusted.add(login)
    return [piece for each in threads if (piece := hearing.as_feedback(each, trusted, app, asked=asked))]


def of_review(threads: Sequence[Thread], review_id: int | None) -> list[Thread]:
    return [each for each in threads if any(said.pull_request_review_id == review_id for said in each.comments)]


async def threads_showing(ctx: Context, number: int, posts: Sequence[Post]) -> list[Thread]:
    """The pull request's threads, once GitHub shows these posts in them."""
    threads = await ctx.repo.pulls.threads(number)
    shown = {said.id for each in threads for said in each.comments}
    for post in posts:
        if post.place == Place.LINE and post.id not in shown:
            wait_if_recent(ctx, post)
    return threads


async def threads_meant(repo: Repository, number: int, config: Config, asked: int = 0) -> list[Feedback]:
    """The threads that a command is about: for the comment `asked` those of its review, or else all that wait."""
    threads = await repo.pulls.threads(number)
    if asked:
        review = (said.pull_request_review_id for each in threads for said in each.comments if said.id == asked)
        threads = of_review(threads, next(review, 0))
    return await waiting_threads(repo, threads, config, asked=asked)


async def thread_of_command(ctx: Context) -> int:
    """The id of the comment on a line that gave the command, once GitHub shows it. 0 if it was given elsewhere."""
    post = ctx.invocation.post
    if not (post and post.place == Place.LINE):
        return 0
    await threads_showing(ctx, ctx.number, [post])
    return post.id
