"""Starts the repair of a pull request without a command: for the label, and for a dependency update that is red."""

from pydantic import BaseModel, Field

from autodev.app import Context, Router
from autodev.app.core.errors import ConfigError, Ignored
from autodev.app.core.task import Subject
from autodev.app.framework.context import as_reply, give
from autodev.app.framework.ignoring import ignore_if_refused
from autodev.app.framework.router import OnlyIf
from autodev.app.github.models import Issue
from autodev.handlers.pipeline import stale_reads
from autodev.handlers.pipeline.lookup import end_if_over
from autodev.handlers.pipeline.starting import (
    Authorisation,
    TaskRequest,
    authorise_labeller,
    config_of,
    declining_silently,
    start_task,
)
from autodev.handlers.task.config.model import Config, ConfigKeys
from autodev.handlers.task.data import BY_CONFIGURATION, REPAIR
from autodev.handlers.task.foreign import UPDATE_BOTS, UPDATE_BRANCHES, is_forked
from autodev.handlers.views import ignored

NEEDS_WRITE = "AutoDev starts only for people with write access. A maintainer can comment `/autodev fix`."
RED = ("failure", "error", "timed_out")


class UpdatesConfig(BaseModel):
    fix_dependency_updates: bool = Field(
        False, description="Repair Dependabot's and Renovate's pull requests when their CI fails, once each."
    )


router = Router()
router.supply(ConfigKeys(UpdatesConfig))


@router.on("pull_request.labeled")
async def labelled(ctx: Context) -> None:
    """The label on a pull request is `/autodev fix`."""
    label = ctx.payload["label"]["name"].casefold()
    if ctx.sender is None or ctx.payload["pull_request"]["state"] != "open":
        raise Ignored(ignored.OUTDATED if ctx.sender else ignored.FROM_BOT)
    try:
        wanted = (await config_of(ctx.service, ctx.repo)).config.label
    except ConfigError:
        wanted = Config().label  # Authorising then says what is wrong.
    if label != wanted.casefold():
        raise Ignored(ignored.other_label(label))
    await authorise_labeller(ctx, NEEDS_WRITE)
    if not ((issue := await ctx.repo.issues.get(ctx.number)) and issue.has_label(label)):
        stale_reads.wait_for_github(ctx, "labelled")
        raise Ignored(ignored.OUTDATED)
    giving = give(ctx.service, ctx.sender, ctx.subject, "fix", cause=f"delivery:{ctx.delivery_id}")
    if reply := await as_reply(ctx.service, giving):
        await ctx.comment(reply)
        ignore_if_refused(reply)


@router.on("pull_request.unlabeled")
async def unlabelled(ctx: Context) -> None:
    if not await end_if_over(ctx, ctx.subject.key):
        raise Ignored(ignored.ENDS_NO_TASK)


@router.on("check_run.completed", "status")
async def update_failed(ctx: Context) -> None:
    """Repair a dependency update once. Its bot rebases it often, and each attempt costs money."""
    if check := ctx.payload.get("check_run"):
        commit, branches = check["head_sha"], [check["check_suite"]["head_branch"] or ""]
    else:
        commit, branches = ctx.payload["sha"], [branch["name"] for branch in ctx.payload["branches"]]
    branch = next((name for name in branches if name.startswith(UPDATE_BRANCHES)), None)
    if branch is None:
        raise Ignored
    with declining_silently():  # Nobody asked, so nobody is answered.
        effective = await config_of(ctx.service, ctx.repo)
        if not effective.config.feature(UpdatesConfig).fix_dependency_updates:
            raise Ignored("`fix_dependency_updates` is off.")
        pull = await ctx.repo.pulls.open_from(branch)
        if pull is None or pull.user.login not in UPDATE_BOTS or is_forked(pull) or pull.head.sha != commit:
            raise Ignored
        subject = Subject.issue(ctx.repo.ref, pull.number)
        if any(task.kind == REPAIR for task in await ctx.service.tasks.about(subject.key)):
            raise Ignored("This update has had its one repair.")
        allowed, text = Authorisation(BY_CONFIGURATION, effective), Issue(**pull.model_dump())
        await start_task(ctx.service, TaskRequest(REPAIR, subject, allowed, f"red:{subject.key}", text, ctx.private))


router.supply(OnlyIf(update_failed, lambda event: event.result in RED))
