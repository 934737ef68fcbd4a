"""`/autodev split`: propose small issues, wait for approval, open them, and start each when its turn comes."""

import contextlib
from collections.abc import Sequence

from pydantic import BaseModel

from autodev.agents.roles.splitter import SPLITTER, splitter_input
from autodev.app import Context, Router
from autodev.app.core.errors import ConfigError, Declined
from autodev.app.core.task import Outcome, Reason, State, Subject, Task
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Publication
from autodev.app.github import text
from autodev.app.github.models import Issue, User
from autodev.app.github.repository import Repository
from autodev.app.ops.housekeeping.retention import KeepTask
from autodev.handlers.pipeline import kinds
from autodev.handlers.pipeline.agent import describe_task, run_role
from autodev.handlers.pipeline.command_support import authorise_command, require_open_issue, start_here
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.hooks import Publish
from autodev.handlers.pipeline.lookup import task_at
from autodev.handlers.pipeline.publish import unless_gone
from autodev.handlers.pipeline.request import turn_down
from autodev.handlers.pipeline.single_step import base_checkout
from autodev.handlers.pipeline.starting import NotAuthorised, TaskRequest, authorise, repo_of, start_task
from autodev.handlers.task.data import RESOLVE, SPLIT, FeatureData, TaskData
from autodev.handlers.task.decisions import WATCH_SECONDS, fingerprint
from autodev.handlers.task.endings import ReasonCode
from autodev.handlers.task.governance import Proposed
from autodev.handlers.views import replies

APPROVE = (
    "I propose the issues below. `/autodev approve` opens them, and starts each when those before it have merged. "
    "`/autodev reject REASON` asks for a new proposal."
)
NOT_STARTED = "The next part was not started"

router = Router()


class Part(BaseModel):
    """One issue of a split."""

    title: str
    body: str
    size: str
    # The positions, from 1, of the parts that must be merged first.
    after: list[int] = []
    number: int | None = None
    started: bool = False
    merged: bool = False
    dropped: bool = False

    @property
    def proposed(self) -> Proposed:
        after = f", after {', '.join(map(str, self.after))}" if self.after else ""
        return Proposed(title=self.title, note=f"{self.size}{after}", body=self.body)


class Split(FeatureData):
    """It lasts once an issue is open, so that a retry does not open it again."""

    key = "split"

    parts: list[Part] = []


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
        reason = Reason(ReasonCode.CALLED_OFF, f"{ctx.invocation.person} asked for a split instead.")
        await ctx.service.tasks.end(task, State.CANCELLED, reason)
    await start_here(ctx, allowed, SPLIT)


async def run_split(ctx: StepContext) -> Outcome:
    data, split, repo = ctx.data, ctx.data.feature(Split), repo_of(ctx.service, ctx.task.subject)
    await ctx.look()
    if split.parts and data.review.feedback and _version(split.parts) not in data.governance.approved:
        turn_down(data, "; ".join(part.title for part in split.parts), data.review.feedback)
        split.parts, split.lasting, data.review.feedback = [], False, []
    parts = split.parts = split.parts or await _propose(ctx)
    if (version := _version(parts)) not in data.governance.approved:
        raise ctx.pause("split", APPROVE, [version], proposed=[part.proposed for part in parts])
    for position, part in enumerate(parts, 1):
        if part.number is None:
            key, body = f"split:{ctx.task.id}:{version}:{position}", _issue_body(ctx.task, parts, position)
            part.number, split.lasting = await repo.issues.open_once(key, text.plain(part.title), body), True
            await ctx.save()
    for part in parts:  # Each comes after all that it waits for.
        await _follow(ctx, repo, part)
    if all(part.merged or part.dropped for part in parts):
        data.notify(f"split-done:{ctx.task.run}", _done(parts))
        return ctx.go(State.COMPLETED, _done(parts))
    return ctx.go(State.RUNNING, wait=WATCH_SECONDS)


def _version(parts: Sequence[Part]) -> str:
    return fingerprint(*(part.model_dump_json(include={"title", "body", "after"}) for part in parts))


async def _propose(ctx: StepContext) -> list[Part]:
    data = ctx.data
    checkout = await base_checkout(ctx)
    agent_input = splitter_input(await describe_task(ctx), await checkout.mirror.files(data.branch.base))
    proposed = await run_role(ctx, ctx.name(f"{data.work.conversations}-split"), SPLITTER, agent_input, checkout)
    data.work.conversations += 1
    return [Part(**part.model_dump()) for part in proposed.parts]


async def _follow(ctx: StepContext, repo: Repository, part: Part) -> None:
    assert part.number
    earlier = [ctx.data.feature(Split).parts[position - 1] for position in part.after]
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


async def _start(ctx: StepContext, repo: Repository, part: Part, issue: Issue) -> None:
    """In the approver's name, with the text that they approved, whatever the issue says now."""
    approver = ctx.data.governance.rulings[-1].by
    try:
        allowed = await authorise(ctx.service, repo, approver)
    except ConfigError as error:
        raise StopStep(State.FAILED, f"{NOT_STARTED}, because the configuration is wrong: {error.details}") from error
    except NotAuthorised as error:
        gone = f"{NOT_STARTED}: {approver}, who approved the split, may no longer direct AutoDev here."
        raise StopStep(State.FAILED, gone) from error
    # A part of an outsider's request is still an outsider's.
    author = User() if ctx.data.terms.outsider else User(login=approver)
    approved = issue.model_copy(update={"title": part.title, "body": part.body, "user": author})
    subject, cause = Subject.issue(repo.ref, issue.number), f"split:{ctx.task.id}:{issue.number}"
    request = TaskRequest(RESOLVE, subject, allowed, cause, approved, ctx.data.terms.private, parent=ctx.task.id)
    with contextlib.suppress(Declined):  # A person has just started it.
        await start_task(ctx.service, request)


def _issue_body(task: Task, parts: Sequence[Part], position: int) -> str:
    part = parts[position - 1]
    after = ", ".join(f"#{parts[earlier - 1].number}" for earlier in part.after)
    start = f"AutoDev starts on it when {after} is done." if after else "AutoDev starts on it at once."
    return f"{text.block(part.body)}\n\nPart {position} of #{task.subject.number}. {start}"


def _done(parts: Sequence[Part]) -> str:
    if (merged := sum(part.merged for part in parts)) == len(parts):
        return "Every part of this issue is done. Close it if nothing is missing."
    rest = "The rest were closed as not planned, or waited for one that was."
    return f"{merged} of the {len(parts)} parts are done. {rest}"


def _opened(task: Task) -> list[Part]:
    return [part for part in TaskData.of(task).feature(Split).parts if part.number] if task.kind == SPLIT else []


async def show_checklist(publication: Publication) -> None:
    task, number, lines = publication.task, publication.task.subject.number, []
    for part in _opened(task):
        stands = "dropped" if part.dropped else "" if part.merged else "started" if part.started else "waiting"
        lines.append(f"- [{'x' if part.merged else ' '}] #{part.number} {stands}".rstrip())
    if number and lines:
        over = "" if task.state.live else f"\n\n{text.block(task.reason)}"
        body = "**AutoDev split this issue.**\n\n" + "\n".join(lines) + over
        async with unless_gone(repo_of(publication.service, task.subject), number):
            await publication.keep_comment(number, f"status:{task.id}", body, part="comment")


async def has_part_with_task(service: Service, task: Task) -> bool:
    """Whether a task that this split started is still stored, and so may wake it."""
    repository = task.subject.repository
    issues = [repository.link("number", part.number) for part in _opened(task)] if repository else []
    return any([await service.tasks.about(issue) for issue in issues])


router.supply(kinds.single_step_kind(SPLIT, run_split), Publish(show_checklist), KeepTask(has_part_with_task))
