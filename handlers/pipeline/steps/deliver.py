"""Pushes a finished change and opens its pull request. Each write may be repeated, and shows only once."""

import re
from enum import Enum
from typing import NoReturn

from autodev.agents.workspace import Checkout
from autodev.app.core.errors import Refused, RetryLater
from autodev.app.core.task import State
from autodev.app.github import text
from autodev.app.github.models import Pull
from autodev.handlers.destinations.github import OnGitHub, is_approved
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.hooks import AfterCommit
from autodev.handlers.pipeline.lookup import task_url
from autodev.handlers.pipeline.steps.rebase import BaseMoved, HeadMoved
from autodev.handlers.pipeline.steps.suggest import suggest
from autodev.handlers.pipeline.steps.verify import own_share
from autodev.handlers.task import decisions
from autodev.handlers.task.change import Commit, Cursor, Purpose
from autodev.handlers.task.data import PendingRefusal, PullRef
from autodev.handlers.task.foreign import Route
from autodev.handlers.task.history import as_hint
from autodev.handlers.views import foreign as foreign_view
from autodev.handlers.views import pull as pull_view
from autodev.handlers.views import reasons
from autodev.handlers.views.markdown import joined

PATIENCE = 30 * 60
FIRST_WAIT = 15


async def deliver(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> None:
    """Make the change the branch's next commit. Raises `HeadMoved` or `BaseMoved` if it must be rebased first."""
    data, purpose = ctx.data, cursor.purpose
    assert cursor.change and cursor.proof
    number, by_git = ctx.task.subject.number, cursor.needs_no_agent(checkout.conflicts)
    message = decisions.format_message(text.commit_message(cursor.change.message), data.config.commit_format, number)
    offer_workflow_patch(ctx, cursor)
    if data.config.dry_run:
        data.work.dry_run_diff, data.proof = (await checkout.diff(cursor.start)).text, cursor.proof
        raise StopStep(State.COMPLETED, reasons.DRY_RUN)
    if data.foreign_by(Route.SUGGEST):
        await suggest(ctx, cursor, checkout)
    head = await (
        _push(ctx, ctx.github, cursor, checkout, message) if ctx.github else _commit(ctx, cursor, checkout, message)
    )
    for hook in ctx.service.supplied(AfterCommit):
        await hook.run(ctx, cursor.merge or data.branch.base, head)
    data.branch.bot_diff = await own_share(ctx, cursor, merged=head)
    data.branch.base = cursor.merge or data.branch.base
    told = cursor.change.model_dump(include={"cause", "notes", "risks"})
    told["risks"] += [foreign_view.WORKFLOW_LEFT] * bool(cursor.workflow_patch)
    data.branch.commits.append(
        Commit(purpose=purpose, id=head, patch=cursor.name, message=message, approved_by=cursor.approved_by, **told)
    )
    data.work.template_answers = cursor.change.template or data.work.template_answers
    data.run.fixes += ctx.task.state == State.TESTS_FAILED
    if purpose == Purpose.FIX and data.ci.verdict:
        failed = ", ".join(check.name for check in data.ci.verdict.failures)
        data.governance.fixes.append(as_hint(f"{failed} failed; {cursor.change.message}"))
    data.review.due |= not by_git
    data.setup.commit = data.setup.commit and head
    ctx.moved_to(head)
    data.proof = cursor.proof
    data.proof.evidence.head = head  # It was made on a local commit of the same tree.
    # A revert is asked to remove the tests that came with the change. On another's branch, the gate has asked.
    if (purpose == Purpose.REVERT and by_git) or data.on_foreign_branch:
        data.governance.accepted_weakenings += decisions.unaccepted(data, data.proof)


def offer_workflow_patch(ctx: StepContext, cursor: Cursor) -> None:
    if cursor.workflow_patch not in ("", *ctx.data.work.workflow_patches):
        ctx.data.work.workflow_patches.append(cursor.workflow_patch)


async def _commit(ctx: StepContext, cursor: Cursor, checkout: Checkout, message: str) -> str:
    signoff = ctx.data.config.signoff
    if signoff is None and ctx.github:
        signoff = await ctx.mirror.read(ctx.data.branch.default_branch_sha, ".github/dco.yml", 1) is not None
    return await ctx.destination.commit(checkout, message, cursor.parents, signoff=bool(signoff))


async def _push(ctx: StepContext, github: OnGitHub, cursor: Cursor, checkout: Checkout, message: str) -> str:
    """The commit's id is stored before the branch moves, so that a push whose answer was lost is recognised."""
    data, git = ctx.data, github.repo.git
    present = await github.head(data.branch.name, cursor.start) if data.pushed or data.on_foreign_branch else None
    if not (present and cursor.commit and await github.contains(present, cursor.commit)):
        await _check_may_push(ctx, cursor, present)
        try:
            cursor.commit = cursor.commit or await _commit(ctx, cursor, checkout, message)
            await ctx.save()
            await (git.advance_branch if present else git.create_branch)(data.branch.name, cursor.commit)
        except Refused as refusal:
            await _push_refused(ctx, github, cursor, refusal)
    data.run.refusal = None
    return cursor.commit


async def _check_may_push(ctx: StepContext, cursor: Cursor, present: str | None) -> None:
    await ctx.look()
    if ctx.data.on_foreign_branch:
        await _check_foreign_branch(ctx, cursor, present)
    if present is None and ctx.data.branch.commits:
        _check_may_restore_branch(ctx)
    if present and present != cursor.start:
        raise HeadMoved(present)
    if await ctx.hold():
        raise StopStep(State.WAITING_TESTS)


async def is_guarded(ctx: StepContext, pull: Pull) -> bool:
    """Whether a push to the pull request's branch would reach a main line, or be merged, without being read."""
    assert ctx.repo
    repo, branch = ctx.repo, pull.head.ref
    if pull.auto_merge or branch in ((await repo.info()).default_branch, ctx.data.config.base_branch):
        return True
    unasked = not ctx.data.run.work_requested
    return await repo.ci.is_protected(branch) or (unasked and await is_approved(repo, pull.number))


async def _check_foreign_branch(ctx: StepContext, cursor: Cursor, present: str | None) -> None:
    """Days may have passed since the route was chosen."""
    assert ctx.repo and ctx.data.pull_number
    if present is None or await is_guarded(ctx, await ctx.repo.pulls.get(ctx.data.pull_number)) or await ctx.hold():
        cursor.refused = True
        raise StopStep(State.FAILED, foreign_view.MAY_NOT_PUSH)


def _check_may_restore_branch(ctx: StepContext) -> None:
    """Deleting the branch cancels the run that pushed it. A later run was asked to deliver its commits."""
    if ctx.data.pull or not ctx.data.branch.deleted:
        ctx.data.branch.deleted = True
        raise StopStep(State.CANCELLED, reasons.BRANCH_DELETED)


async def _push_refused(ctx: StepContext, github: OnGitHub, cursor: Cursor, refusal: Refused) -> NoReturn:
    branch, cause = ctx.data.branch, Cause.of(refusal)
    is_new = not (branch.commits or ctx.data.on_foreign_branch)
    if cause in (Cause.SECRET, Cause.RULE):
        cursor.commit = None  # The cure may be another commit message.
        advice = reasons.SECRET_FOUND if cause == Cause.SECRET else reasons.LIFT_THE_RULE
        raise StopStep(State.FAILED, joined(str(refusal), advice))
    if cause == Cause.WORKFLOW:
        tip = await ctx.base_tip()
        if (cursor.merge or is_new) and tip != (cursor.merge or cursor.start):
            raise BaseMoved(tip)
        raise StopStep(State.FAILED, joined(str(refusal), reasons.OLD_WORKFLOWS.format(branch.base_name)))
    folder, slash, name = branch.name.partition("/")
    if slash and is_new and await github.repo.git.head(folder):  # git cannot have both `a` and `a/b`.
        branch.name = f"{folder}-{name}"
    await _wait_out(ctx, github, refusal)


async def open_pull(ctx: StepContext, github: OnGitHub) -> None:
    """Open the branch's pull request, or find the one that an earlier attempt opened."""
    data = ctx.data
    draft = data.config.draft or bool(data.proof and decisions.unaccepted(data, data.proof))
    try:
        pull = await _open(ctx, github, draft=draft)
    except Refused as refusal:
        pull = await _open_after(ctx, github, refusal, draft=draft)
    section = pull_view.section(ctx.task, data, task_url(ctx.service, ctx.task))
    data.pull = PullRef(number=pull.number, opened_with=section, opened_as_draft=pull.draft)
    data.run.refusal, data.branch.deleted = None, False


async def pull_template(ctx: StepContext) -> str:
    work = ctx.data.work
    if work.template is None and ctx.github:
        work.template = await ctx.github.pull_template(ctx.data.branch.default_branch_sha)
    return work.template or ""


async def _open(ctx: StepContext, github: OnGitHub, *, draft: bool) -> Pull:
    branch, section = ctx.data.branch, pull_view.section(ctx.task, ctx.data, task_url(ctx.service, ctx.task))
    body = pull_view.body(section, await pull_template(ctx), ctx.data.work.template_answers)
    return await github.repo.pulls.open_once(
        branch=branch.name, base=branch.base_name, title=pull_view.title(ctx.data), body=body, draft=draft
    )


async def _open_after(ctx: StepContext, github: OnGitHub, refusal: Refused, *, draft: bool) -> Pull:
    """Remove what stands in the way, and try once more."""
    branch, base_name, cause = ctx.data.branch, ctx.data.branch.base_name, Cause.of(refusal)
    await ctx.look()
    tip, head = await ctx.base_tip(), await github.tip(branch.name)
    try:
        if head is None:
            _check_may_restore_branch(ctx)
            await github.repo.git.create_branch(branch.name, branch.head)
        elif await ctx.mirror.is_ancestor(head, tip):
            raise StopStep(State.COMPLETED, reasons.already_merged(branch.base_name))
        elif cause != Cause.NO_DRAFTS and branch.base_name == base_name:
            raise refusal
        return await _open(ctx, github, draft=draft and cause != Cause.NO_DRAFTS)
    except Refused as again:
        await _wait_out(ctx, github, again)


async def _wait_out(ctx: StepContext, github: OnGitHub, refusal: Refused) -> NoReturn:
    """Have the step tried again later: GitHub now and then refuses what it accepts a moment after."""
    await github.repo.info()  # Raises if the repository is archived or out of reach.
    if refusal.status not in (403, 404, 409, 422):
        raise refusal  # It may have moved, which the next attempt finds out.
    run = ctx.data.run
    run.refusal = PendingRefusal(since=run.refusal.since if run.refusal else ctx.now, text=str(refusal))
    if (wait := next_wait(ctx.now - run.refusal.since)) is None:
        raise StopStep(State.FAILED, joined(str(refusal), reasons.STILL_REFUSED))
    await ctx.save()
    await ctx.publish()
    raise RetryLater(wait, str(refusal))


class Cause(Enum):
    """Why GitHub refused a write, with the words by which it says so. The status, 403, 409 or 422, tells nothing."""

    SECRET = r"secret detected|push protection|cannot contain secrets"
    RULE = r"rule violation|protected branch|protected ref"
    WORKFLOW = r"without .?workflows.? (permission|scope)"
    NO_DRAFTS = r"draft pull requests are not supported"
    # Anything else may pass by itself.
    UNKNOWN = r""

    @classmethod
    def of(cls, refusal: Exception) -> "Cause":
        return next(cause for cause in cls if re.search(cause.value, str(refusal), re.IGNORECASE))


def next_wait(waited: float) -> float | None:
    """Seconds until the next try, which doubles the time since the first refusal. None once patience is spent."""
    return min(max(waited, FIRST_WAIT), PATIENCE - waited) if waited < PATIENCE else None
