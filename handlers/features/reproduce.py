"""`/autodev reproduce`, and the same for each new bug report: a failing test and the commit that broke it, no fix.

Anyone can write a report, and so steer an agent that has a shell. Such runs are few and cheap, and of a non-writer's
report only what code has measured is posted: nothing that a model or a test wrote.
"""

from datetime import UTC, datetime

from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat

from autodev.agents.models.metered import OverBudget
from autodev.agents.roles.reproducer import REPRODUCER, Attempt, reproducer_input
from autodev.app import Context, Router
from autodev.app.core.errors import Ignored
from autodev.app.core.settings import FromEnvironment
from autodev.app.core.task import Outcome, State
from autodev.app.framework.command_text import mentions, parse_command
from autodev.app.framework.steps import Publication
from autodev.app.github import text
from autodev.app.github.models import Issue
from autodev.handlers.pipeline import kinds
from autodev.handlers.pipeline.agent import describe_task, run_role
from autodev.handlers.pipeline.command_support import authorise_command, require_open_issue, start_here
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.environment import recipe
from autodev.handlers.pipeline.per_repository import repository_storage
from autodev.handlers.pipeline.publish import publish, unless_gone
from autodev.handlers.pipeline.single_step import base_checkout
from autodev.handlers.pipeline.starting import (
    Authorisation,
    TaskRequest,
    config_of,
    declining_silently,
    repo_of,
    start_task,
)
from autodev.handlers.pipeline.steps.repair import repair_recipe
from autodev.handlers.pipeline.steps.reproduce import (
    MOST_OBJECTIONS,
    NotReproduced,
    can_reproduce,
    confirm,
    find_regression,
    leads,
)
from autodev.handlers.task.budget import Cap
from autodev.handlers.task.config.model import ConfigKeys, Words
from autodev.handlers.task.data import BY_CONFIGURATION, FeatureData, TaskData
from autodev.handlers.views import ignored, objections, reproduction
from autodev.handlers.views.markdown import joined

REPRODUCE = "reproduce"
# In the repository's storage: the day, and the issues that were taken up unasked on it.
TAKEN = "reproductions"

NO_TESTS = "This repository's tests do not run here, so nothing can be reproduced. `autodev env` shows why."
SPENT = "The cap on reproducing one report is reached."
REPRODUCED, NOT_REPRODUCED = "Reproduced.", "Not reproduced."
ASK = "A short example would help: the input, what you expected, what happened, and the version."
FOR_WRITERS = "With write access, `/autodev reproduce` tries again and posts the details."


class ReproduceSettings(FromEnvironment):
    """Reproducing new bug reports unasked."""

    max_reproduction_usd: PositiveFloat = Field(1, description="The cap on one report.")
    max_daily_reproductions: NonNegativeInt = Field(5, description="Reports in one repository and day.")


class ReproduceConfig(BaseModel):
    reproduce_reports: bool = Field(False, description="Try to reproduce each new bug report with a failing test.")
    bug_labels: Words = Field(["bug"], description="A new issue with one of these is a bug report. If empty, any is.")


class ReproduceData(FeatureData):
    key = REPRODUCE

    unasked: bool = False
    # No writer has read the report.
    unread: bool = False
    attempt: Attempt | None = None


router = Router()


@router.command("reproduce", role="write")
async def reproduce(ctx: Context, arguments: str) -> None:
    """Write a test that fails for this bug, and find the commit that broke it. It changes nothing."""
    allowed = await authorise_command(ctx)
    require_open_issue(ctx)
    await start_here(ctx, allowed, REPRODUCE)


@router.on("issues.opened")
async def on_report(ctx: Context) -> None:
    issue = Issue.model_validate(ctx.payload["issue"])
    if ctx.sender is None:
        raise Ignored
    with declining_silently():
        effective = await config_of(ctx.service, ctx.repo)
    config, own = effective.config, effective.config.feature(ReproduceConfig)
    if not own.reproduce_reports or (own.bug_labels and not any(map(issue.has_label, own.bug_labels))):
        raise Ignored
    by_writer = await ctx.repo.can_write(ctx.sender)
    is_addressed = parse_command(issue.body) or mentions(issue.body, (await ctx.repo.identity()).slug)
    is_asked_for = by_writer and (is_addressed or config.trigger == "opened" or issue.has_label(config.label))
    if is_asked_for:
        raise Ignored
    if not await _take_place(ctx, issue.number):
        raise Ignored(ignored.cap_reached("reproducing reports"))

    def prepare(data: TaskData) -> None:
        data.features[REPRODUCE] = ReproduceData(unasked=True, unread=not by_writer)

    allowed, cause = Authorisation(BY_CONFIGURATION, effective), f"{REPRODUCE}:{ctx.subject.key}"
    await start_task(
        ctx.service, TaskRequest(REPRODUCE, ctx.subject, allowed, cause, issue, ctx.private, prepare=prepare)
    )


async def _take_place(ctx: Context, number: int) -> bool:
    """Count the report against today's cap, if there is room. Counting comes first, so a flood starts no more."""
    most = ctx.service.settings_of(ReproduceSettings).max_daily_reproductions
    day = f"{datetime.fromtimestamp(ctx.service.clock.now(), UTC):%Y-%m-%d}"

    def add(taken: dict[str, list[int]]) -> dict[str, list[int]]:
        return {day: list(dict.fromkeys([*taken.get(day, []), number]))[:most]}

    return number in (await repository_storage(ctx.service, ctx.repo.ref).update(TAKEN, add, {}))[day]


async def run(ctx: StepContext) -> Outcome:
    own = ctx.data.feature(ReproduceData)
    await ctx.look()
    await base_checkout(ctx)
    if not own.unasked:
        await repair_recipe(ctx)
        own.attempt = await _attempt(ctx, [])
    else:
        cap = Cap(
            "agent", f"{REPRODUCE}:{ctx.task.id}", ctx.service.settings_of(ReproduceSettings).max_reproduction_usd
        )
        try:
            own.attempt = await _attempt(ctx, [cap])
        except OverBudget:  # Nobody asked for this, so nobody is asked to raise the cap.
            return ctx.go(State.CANCELLED, SPENT)
        except StopStep as stop:  # A failed task would keep its checkout for days.
            return ctx.go(State.CANCELLED, str(stop))
    return ctx.go(State.COMPLETED, REPRODUCED if ctx.data.bug else NOT_REPRODUCED)


async def _attempt(ctx: StepContext, caps: list[Cap]) -> Attempt:
    data, name, objected = ctx.data, ctx.name(REPRODUCE), list[str]()
    if not await can_reproduce(ctx):
        raise StopStep(State.FAILED, NO_TESTS)
    told = await describe_task(ctx, trial=(await recipe(ctx)).trial)
    agent_input = reproducer_input(told, await ctx.mirror.files(data.branch.base), await leads(ctx))
    while True:
        checkout = await ctx.checkout(data.branch.base)
        attempt = await run_role(ctx, name, REPRODUCER, agent_input, checkout, objected, caps=caps)
        if not attempt.failing_test:
            return attempt
        try:
            data.bug = await confirm(ctx, name, attempt.failing_test, checkout)
        except NotReproduced as why:
            if len(objected) == MOST_OBJECTIONS:
                return Attempt(tried=reproduction.dismissed(attempt.failing_test, str(why))[:1000])
            objected.append(objections.not_reproduced(str(why)))
        else:
            await find_regression(ctx, data.bug)
            return attempt


def comment(data: TaskData) -> str:
    """What is posted on the issue, or "" for nothing."""
    own, bug, commit = data.feature(ReproduceData), data.bug, data.branch.base[:12]
    if own.attempt is None or (own.unasked and not (bug or own.attempt.is_bug_report)):
        return ""
    if bug and own.unread:
        measured = f"**Reproduced.** A test written from this report fails on {commit}."
        return joined(f"{measured} {reproduction.regression(bug)}".strip(), FOR_WRITERS)
    if bug:
        return f"**Reproduced.** {reproduction.report(bug)}"
    said = (
        [ASK, FOR_WRITERS] if own.unread else [text.block(own.attempt.tried), text.block(own.attempt.question) or ASK]
    )
    return joined(f"**Not reproduced** on {commit}.", *said)


async def publish_result(publication: Publication) -> None:
    service, task = publication.service, publication.task
    data, number = TaskData.of(task).redacted(service.redact), task.subject.number
    if number and task.state == State.COMPLETED and (body := comment(data)):
        async with unless_gone(repo_of(service, task.subject), number):
            await publication.comment(number, f"{REPRODUCE}:{task.id}:{task.run}", body)
    if not data.feature(ReproduceData).unasked:
        await publish(publication)


router.supply(ConfigKeys(ReproduceConfig), kinds.single_step_kind(REPRODUCE, run, publish_result))
