"""`review: all`: review each pull request when it is ready, and then what each push adds.

Anyone can open a pull request, so those of people who may not direct AutoDev share one small daily cap.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, NonNegativeFloat

from autodev.agents.models.metered import OverBudget
from autodev.app import Context, Router
from autodev.app.core.errors import Ignored
from autodev.app.core.settings import AnyCase, FromEnvironment
from autodev.app.core.task import Outcome, State
from autodev.app.framework.service import Service
from autodev.app.github.models import Issue, Pull
from autodev.handlers.pipeline import kinds
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.single_step import begin_on_pull
from autodev.handlers.pipeline.spending import standing
from autodev.handlers.pipeline.starting import (
    Authorisation,
    TaskRequest,
    config_of,
    declining_silently,
    refusal_by_teams,
    start_task,
)
from autodev.handlers.pipeline.steps.findings import last_reviewed, may_run, unreviewed
from autodev.handlers.pipeline.steps.review import adds_nothing, review_head
from autodev.handlers.task.budget import Cap, daily_cap
from autodev.handlers.task.config.model import ConfigKeys
from autodev.handlers.task.data import BY_CONFIGURATION, TaskData
from autodev.handlers.task.foreign import UPDATE_BOTS
from autodev.handlers.views import ignored, reasons

KIND = "auto-review"
# So that a flood makes no tasks, none is begun with less than this share of the day's cap left.
LEAST_SHARE = 0.2
NOTHING_NEW = "The push changed nothing that had not been reviewed."
SPENT = "A cap on spending left no room for this review."


class ReviewSettings(FromEnvironment):
    """Reviews that nobody asked for."""

    max_outsider_reviews_daily_usd: NonNegativeFloat = Field(
        5, description="What `review: all` may spend in a day on non-writers' pull requests, in all repositories."
    )


class ReviewConfig(BaseModel):
    review: Annotated[Literal["asked", "all"], AnyCase] = Field(
        "asked", description="With `all`, every pull request is reviewed when it is ready, and then each push to it."
    )


def _outsiders_cap(service: Service) -> Cap:
    usd = service.settings_of(ReviewSettings).max_outsider_reviews_daily_usd
    return daily_cap("outsiders", "outsider-reviews", usd, service.clock.now())


router = Router()


@router.on("pull_request.opened", "pull_request.reopened", "pull_request.synchronize", "pull_request.ready_for_review")
async def start_review(ctx: Context) -> None:
    pull, own = Pull.model_validate(ctx.payload["pull_request"]), (await ctx.repo.identity()).login
    if pull.draft or pull.user.login in (own, *UPDATE_BOTS) or ctx.payload["sender"]["login"] == own:
        raise Ignored
    with declining_silently():  # A review that is under way goes on to the new commits.
        effective = await config_of(ctx.service, ctx.repo)
        if effective.config.feature(ReviewConfig).review != "all":
            raise Ignored
        is_writer = pull.user.is_person and await ctx.repo.can_write(pull.user.login)
        outsider = not is_writer or await refusal_by_teams(ctx.repo, effective.config.allowed_teams, pull.user.login)
        [(cap, spent)] = await standing(ctx.service, [_outsiders_cap(ctx.service)])
        if outsider and spent >= (1 - LEAST_SHARE) * cap.usd:
            raise Ignored(ignored.cap_reached("reviewing outsiders' pull requests"))

        def mark(data: TaskData) -> None:
            data.terms.outsider = bool(outsider)

        allowed, cause = Authorisation(BY_CONFIGURATION, effective), f"delivery:{ctx.delivery_id}"
        text, base = Issue(**pull.model_dump()), pull.base.ref
        request = TaskRequest(KIND, ctx.subject, allowed, cause, text, ctx.private, base_branch=base, prepare=mark)
        await start_task(ctx.service, request)


async def review_unasked(ctx: StepContext) -> Outcome:
    """Nobody asked for this, so nobody is told of a failure, or asked to raise a cap."""
    data, number = ctx.data, ctx.task.subject.number
    assert ctx.repo and number
    try:
        await begin_on_pull(ctx)
        added = await unreviewed(ctx, await last_reviewed(ctx, number))
        if added != "":
            outsider = data.terms.outsider
            caps = [_outsiders_cap(ctx.service)] if outsider else []
            await review_head(ctx, number, runs=not outsider and await may_run(ctx), added=added, caps=caps)
            data.review.history[-1].quiet = adds_nothing(data.review.history)
    except OverBudget:
        return ctx.go(State.CANCELLED, SPENT)
    except StopStep as stop:
        return ctx.go(State.CANCELLED, stop.reason.text)
    pull = await ctx.repo.pulls.get(number)
    if not pull.draft and await ctx.destination.fetch(f"refs/pull/{number}/head") != [data.branch.head]:
        data.branch.head, data.branch.base_name = "", pull.base.ref
        return ctx.go(State.RUNNING)
    return ctx.go(State.COMPLETED, NOTHING_NEW if added == "" else reasons.REVIEWED)


router.supply(ConfigKeys(ReviewConfig), kinds.single_step_kind(KIND, review_unasked))
