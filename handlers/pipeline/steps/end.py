"""COMPLETED, FAILED and CANCELLED: remove the checkout and the branch without losing work, and grade the task."""

from autodev.app.core.task import Outcome, State, Task
from autodev.app.framework.service import Service
from autodev.handlers.destinations.github import present_pull
from autodev.handlers.pipeline.agent_runtime import agent_runtime
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.per_repository import change_history, free_slot
from autodev.handlers.task import decisions
from autodev.handlers.task.data import PullRef
from autodev.handlers.task.endings import ReasonCode, entry_for
from autodev.handlers.task.governance import InboxMessage
from autodev.handlers.views import reasons, replies


async def clean_up(ctx: StepContext) -> Outcome:
    task = ctx.task
    keep_for = task.changed_at + ctx.runtime.settings.keep_failed_seconds - ctx.now if task.state == State.FAILED else 0
    if keep_for <= 0:
        await _remove_checkout(ctx.service, task)
    await close_branch(ctx)
    await _settle(ctx)
    await _answer_late_requests(ctx)
    waits = [wait for wait in (keep_for, decisions.branch_kept_for(ctx.data, ctx.now)) if wait > 0]
    return ctx.go(task.state, wait=min(waits, default=None))


async def _answer_late_requests(ctx: StepContext) -> None:
    """Tell people whose request came during the last step. No later run will read a completed task's messages."""
    task, number = ctx.task, ctx.task.subject.number
    if ctx.repo and number and task.state == State.COMPLETED and task.reason_code != ReasonCode.MERGED:
        unread = map(InboxMessage.model_validate, ctx.read_inbox())
        if any(message.kind == "request" for message in unread):
            await ctx.repo.comments.once(number, f"{task.id}:too-late", replies.TOO_LATE)


async def close_branch(ctx: StepContext) -> None:
    """Note whether the pull request is still open, and delete its branch once nobody needs it."""
    data, state = ctx.data, ctx.task.state
    if not (ctx.github and data.pushed) or data.on_foreign_branch or (data.branch.deleted and state == State.COMPLETED):
        return
    if (pull := await present_pull(ctx.github.repo, data)) is None:
        return
    data.pull = data.pull or PullRef(number=pull.number)
    data.pull.open = pull.state == "open"
    may_reopen = not (data.pull.open or pull.merged or state.live)
    data.pull.closed_at = (data.pull.closed_at or ctx.now) if may_reopen else None
    if data.pull.open or decisions.branch_kept_for(data, ctx.now) > 0:
        return
    data.branch.deleted |= await ctx.github.delete_branch(data.branch.name, pull.head.sha)
    if pull.merged and state != State.COMPLETED:
        raise StopStep(State.COMPLETED, reasons.MERGED)


async def _settle(ctx: StepContext) -> None:
    """Free the task's slot, grade it, and tell the split that it is a part of."""
    service, task, data = ctx.service, ctx.task, ctx.data
    if task.subject.repository is None:
        return
    if not (data.pull and data.pull.open):
        await free_slot(service, task)
    if data.run.graded != task.state and (entry := entry_for(task, data, await ctx.storage.spent())):
        await change_history(service, task.subject.repository, lambda history: history.with_entry(entry))
    data.run.graded = task.state
    if data.terms.parent:
        await service.tasks.wake([await service.tasks.get(data.terms.parent)])


async def abandon(service: Service, task: Task) -> None:
    """Clean up a task whose repository is out of reach. Its work is kept, as access may be given back."""
    await _remove_checkout(service, task)
    await free_slot(service, task)


async def _remove_checkout(service: Service, task: Task) -> None:
    """Changes that are stored nowhere else are kept as a patch."""
    workspaces = service.resource(agent_runtime).workspaces
    patch = await workspaces.unsaved(task.id)
    if patch is None and workspaces.existing(task.id):
        return  # git cannot read it, so it may hold work that is stored nowhere else.
    if patch:
        await service.storage(task.id).put_blob(f"{task.run}/left-in-checkout", patch)
    await workspaces.remove(task.id)
