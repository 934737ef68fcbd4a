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
    threads = [each for each in threads if not each.resolved or any(said.id == asked for said in each.comments)]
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


async def threads_for_command(ctx: Context, number: int, config: Config) -> list[Feedback]:
    """The threads that a command is about: on a line, those of that review; anywhere else, all that are waiting."""
    post = ctx.invocation.post
    if not (post and post.place == Place.LINE):
        return await waiting_threads(ctx.repo, await ctx.repo.pulls.threads(number), config)
    threads = of_review(await threads_showing(ctx, number, [post]), post.pull_request_review_id)
    return await waiting_threads(ctx.repo, threads, config, asked=post.id)
