"""Announce an examination's faults, and open issues for those that are older than the change."""

from typing import Any

from autodev.app.core.errors import Refused, RetryLater
from autodev.app.github import text
from autodev.app.github.repository import Repository
from autodev.handlers.features.roles.data import Examination, Fault
from autodev.handlers.features.roles.settings import RolesSettings
from autodev.handlers.features.roles.views import issues
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.single_step import announce

LABEL = "autodev:finding"
DAY = 86400
# How long another task is given to open an issue that it has claimed.
CLAIM_SECONDS = 300

Claims = dict[str, dict[str, Any]]


def with_claim(claims: Claims | None, key: str, task: str, now: float, most: int) -> Claims:
    """Add a claim to open an issue to the last day's, if the limit allows and no other task has claimed it."""
    recent = {name: claim for name, claim in (claims or {}).items() if now - claim["at"] < DAY}
    free = now - recent[key]["at"] >= CLAIM_SECONDS if key in recent else len(recent) < most
    return recent | {key: {"task": task, "at": now}} if free else recent


async def report_findings(ctx: StepContext, examination: Examination, number: int | None) -> None:
    """Open the issues and announce the faults. Safe to repeat. With no pull request's `number`, none is opened."""
    if examination.settled:
        return
    repo = ctx.repo
    for position, fault in enumerate(examination.faults):
        if repo and number and fault.predates_change and not fault.is_withheld(private=ctx.data.terms.private):
            fault.issue = (
                fault.issue or fault.claim.known_as or await _open_issue(ctx, repo, examination, fault, number)
            )
        await announce(
            ctx,
            "finding",
            f"{examination.key}/{position}",
            kind=examination.examiner,
            title=fault.claim.title,
            summary=f"{fault.claim.severity.capitalize()}. Expected: {fault.claim.expected}",
            number=fault.issue or number,
        )
    examination.settled = True
    await ctx.save()


async def _open_issue(
    ctx: StepContext, repo: Repository, examination: Examination, fault: Fault, pull: int
) -> int | None:
    key, task, now = f"finding/{fault.key}", ctx.task.id, ctx.now
    if known := await repo.issues.opened(key):
        return known
    most = ctx.service.settings_of(RolesSettings).max_daily_finding_issues
    storage = ctx.service.storage(repo.ref.link("findings", "filed"))
    claims = await storage.update("claims", lambda old: with_claim(old, key, task, now, most))
    if key not in claims:
        fault.unfiled = "limit"
        return None
    if claims[key]["task"] != task:
        raise RetryLater(30, "Another task is opening an issue for the same fault.")
    await ctx.save()  # A task that has been cancelled meanwhile stops here.
    title, body = fault.claim.title, issues.filed(examination, fault, pull)
    try:
        number = await repo.issues.open_once(key, text.plain(title), body, [LABEL])
    except Refused:
        fault.unfiled = "refused"
        return None
    summary = f"Expected: {fault.claim.expected}"
    await announce(
        ctx,
        "issue_opened",
        f"{repo.ref.id}/{key}",
        kind=examination.examiner,
        title=title,
        summary=summary,
        number=number,
    )
    return number
