"""What the bot's commands share: authorising the person, reading their words, and starting a task for them."""

from dataclasses import replace

from autodev.app import Context
from autodev.app.core.errors import Declined
from autodev.app.core.task import Task
from autodev.app.github.models import Issue, Pull
from autodev.handlers.pipeline.lookup import task_at
from autodev.handlers.pipeline.request import as_typed
from autodev.handlers.pipeline.starting import Authorisation, TaskRequest, authorise_writer, start_task
from autodev.handlers.pipeline.threads import thread_of_command
from autodev.handlers.task.config.model import EffectiveConfig
from autodev.handlers.task.data import TaskData
from autodev.handlers.views import replies

# The id of the last comment that said `cancel`, in the subject's storage.
CANCELLED_AT = "cancelled-at"


async def authorise_command(ctx: Context) -> Authorisation:
    """The first step of every command that can cost money. Its role is `write`, which the framework has checked."""
    given = ctx.invocation
    if given.subject.repository:
        return await authorise_writer(ctx.service, ctx.repo, given.person)
    if (task := await task_at(ctx.service, given.subject)) is None:
        raise Declined(replies.NO_TASK)
    # An upload keeps the configuration that it began with.
    return Authorisation(given.person, EffectiveConfig(TaskData.of(task).config, {}, []))


def issue_of(ctx: Context) -> Issue:
    """The issue or pull request at which the command was given."""
    if ctx.invocation.issue is None:
        raise Declined(replies.NEEDS_ISSUE)
    return ctx.invocation.issue


def require_open_issue(ctx: Context) -> None:
    if issue_of(ctx).pull_request:
        raise Declined(replies.ONLY_ON_ISSUES)
    if issue_of(ctx).state == "closed":
        raise Declined(replies.ISSUE_IS_CLOSED)


async def require_open_pull(ctx: Context) -> Pull:
    if not issue_of(ctx).pull_request or issue_of(ctx).state == "closed":
        raise Declined(replies.ONLY_ON_PULLS)
    return await ctx.repo.pulls.get(ctx.number)


def instruction_of(ctx: Context) -> str:
    """The command's words, if it has any, after the rest of the comment: `/autodev fix this` may follow a quotation."""
    given = ctx.invocation
    return f"{given.remark}\n\n{given.words}".strip() if given.words else ""


async def start_here(
    ctx: Context,
    allowed: Authorisation,
    kind: str,
    *,
    instruction: str = "",
    base_branch: str = "",
    show_plan: bool = False,
) -> None:
    """Start a task on the command's subject."""
    given = ctx.invocation
    if given.subject.repository is None:
        raise Declined(replies.NEEDS_REPOSITORY)
    text = issue_of(ctx) if given.subject.number else as_typed(instruction)
    # Only somebody who comments on the issue is looking at it.
    keep_text = not (given.post if given.subject.number else instruction)
    request = TaskRequest(kind, given.subject, allowed, given.cause, text, given.private, keep_text)
    await _start(ctx, replace(request, instruction=instruction, base_branch=base_branch, show_plan=show_plan))


async def resume(ctx: Context, allowed: Authorisation, task: Task) -> None:
    """Start a new run of a task that has stopped, and keep its finished work."""
    given = ctx.invocation
    request = TaskRequest.rerun(task, allowed, given.cause, private=given.private)
    if given.issue and given.subject.key == task.subject.key:
        request = replace(request, text=given.issue, keep_text=not given.post)
    await _start(ctx, request)


async def _start(ctx: Context, request: TaskRequest) -> None:
    """Start the task, unless a later comment that arrived first has cancelled it."""
    given = ctx.invocation
    if not 0 < given.comment_id < await ctx.service.storage(given.subject.key).get(CANCELLED_AT, 0):
        thread = await thread_of_command(ctx)
        await start_task(ctx.service, replace(request, comment_id=given.comment_id, thread=thread))
