"""`/autodev split`: propose small issues, wait for approval, open them, and start each when its turn comes."""

import contextlib

from autodev.agents.roles.splitter import SPLITTER, splitter_input
from autodev.app import Context, Router
from autodev.app.core.errors import ConfigError, Declined
from autodev.app.core.task import Outcome, State, Subject
from autodev.app.framework.steps import Publication
from autodev.app.github.issues import MOVED_OR_GONE
from autodev.app.github.models import Issue, User
from autodev.app.github.repository import Repository
from autodev.app.github.rest import unless
from autodev.handlers.pipeline import kinds
from autodev.handlers.pipeline.agent import describe_task, run_role
from autodev.handlers.pipeline.command_support import authorise_command, require_open_issue, start_here
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.hooks import Publish
from autodev.handlers.pipeline.lookup import task_at
from autodev.handlers.pipeline.single_step import base_checkout
from autodev.handlers.pipeline.starting import NotAuthorised, TaskRequest, authorise, repo_of, start_task
from autodev.handlers.task.data import RESOLVE, SPLIT, TaskData
from autodev.handlers.task.decisions import WATCH_SECONDS, fingerprint
from autodev.handlers.task.endings import ReasonCode
from autodev.handlers.task.governance import SplitPart
from autodev.handlers.views import asking, reasons, replies
from autodev.handlers.views import split as view

router = Router()


@router.command("split", role="write")
async def split(ctx: Context, arguments: str) -> None:
    """Propose small issues that together do this one. Once approved, they are opened and worked on in order."""
    allowed = await authorise_command(ctx)
    require_open_issue(ctx)
    task = await task_at(ctx.service, ctx.subject)
    if task and task.state.live:
        pause = TaskData.of(task).pause
        if not (pause and pause.kind == "plan"):
            raise Declined(replies.already_live(task))
        await ctx.service.tasks.end(task, State.CANCELLED, reasons.split_by(ctx.invocation.person))
    await start_here(ctx, allowed, SPLIT)


async def run_split(ctx: StepContext) -> Outcome:
    governance, repo = ctx.data.governance, repo_of(ctx.service, ctx.task.subject)
    await ctx.look()
    if not governance.parts:
        await _propose(ctx)
    shown = fingerprint(*(part.model_dump_json(include={"title", "body", "after"}) for part in governance.parts))
    if shown not in governance.approved:
        raise ctx.pause("split", asking.APPROVE_SPLIT, [shown])
    for position, part in enumerate(governance.parts, 1):
        if part.number is None:
            title, body = view.issue(ctx.task, ctx.data, position)
            part.number = await repo.issues.open_once(f"split:{ctx.task.id}:{shown}:{position}", title, body)
            await ctx.save()
    for part in governance.parts:  # Each comes after all that it waits for.
        await _follow(ctx, repo, part)
    if all(part.merged or part.dropped for part in governance.parts):
        ctx.data.notify(f"split-done:{ctx.task.run}", view.done(governance.parts))
        return ctx.go(State.COMPLETED, view.done(governance.parts))
    return ctx.go(State.RUNNING, wait=WATCH_SECONDS)


async def _propose(ctx: StepContext) -> None:
    data = ctx.data
    checkout = await base_checkout(ctx)
    agent_input = splitter_input(await describe_task(ctx), await checkout.mirror.files(data.branch.base))
    proposed = await run_role(ctx, ctx.name(f"{data.work.conversations}-split"), SPLITTER, agent_input, checkout)
    data.work.conversations += 1
    data.governance.parts = [SplitPart(**part.model_dump()) for part in proposed.parts]


async def _follow(ctx: StepContext, repo: Repository, part: SplitPart) -> None:
    assert part.number
    earlier = [ctx.data.governance.parts[position - 1] for position in part.after]
    if part.merged or not (part.started or all(other.merged or other.dropped for other in earlier)):
        return
    subject = Subject.issue(repo.ref, part.number)
    task, issue = await task_at(ctx.service, subject), await repo.issues.get(part.number)
    if task and task.reason_code == ReasonCode.MERGED:
        part.merged, part.dropped = True, False
    elif issue is None or issue.state == "closed":
        # A person may have done it by hand.
        part.merged = bool(issue and issue.state_reason == "completed" and not (task and task.state.live))
        part.dropped = not part.merged and not (task and task.state.live)
    else:
        part.dropped = not part.started and any(other.dropped for other in earlier)
        if not (part.started or part.dropped):
            if task is None:
                await _start(ctx, repo, part, issue)
            part.started = True


async def _start(ctx: StepContext, repo: Repository, part: SplitPart, issue: Issue) -> None:
    """In the approver's name, with the text that they approved, whatever the issue says now."""
    governance = ctx.data.governance
    approver = governance.rulings[-1].by
    try:
        allowed = await authorise(ctx.service, repo, approver)
    except ConfigError as error:
        raise StopStep(State.FAILED, view.bad_config(error)) from error
    except NotAuthorised as error:
        raise StopStep(State.FAILED, view.approver_gone(approver)) from error
    # A part of an outsider's request is still an outsider's.
    author = User() if ctx.data.terms.outsider else User(login=approver)
    approved = issue.model_copy(update={"title": part.title, "body": part.body, "user": author})
    subject, cause = Subject.issue(repo.ref, issue.number), f"split:{ctx.task.id}:{issue.number}"
    request = TaskRequest(RESOLVE, subject, allowed, cause, approved, ctx.data.terms.private, parent=ctx.task.id)
    with contextlib.suppress(Declined):  # A person has just started it.
        await start_task(ctx.service, request)


async def show_checklist(publication: Publication) -> None:
    task, key, number = publication.task, f"status:{publication.task.id}", publication.task.subject.number
    parts = TaskData.of(task).governance.parts if task.kind == SPLIT else []
    if number and any(part.number for part in parts):
        with unless(*MOVED_OR_GONE):
            await publication.keep_comment(number, key, view.checklist(task, parts), part="comment")


router.supply(kinds.single_step_kind(SPLIT, run_split), Publish(show_checklist))
