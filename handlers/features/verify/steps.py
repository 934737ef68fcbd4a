"""The steps of a verification. It is about one commit: a push ends it and starts another."""

from collections.abc import Callable

from autodev.agents.workspace import MissingRef
from autodev.app.core.task import Outcome, State, Task
from autodev.app.framework.service import Service
from autodev.handlers.features.verify import wording
from autodev.handlers.features.verify.data import VERIFY, VerifyData, VerifySettings, unaccepted
from autodev.handlers.pipeline.agent_runtime import agent_runtime
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.environment import changed_dependencies
from autodev.handlers.pipeline.per_repository import Slots
from autodev.handlers.pipeline.steps.verify import prove
from autodev.handlers.pipeline.steps.watch import take_messages
from autodev.handlers.task.decisions import DAY, WATCH_SECONDS
from autodev.handlers.task.governance import PauseKind
from autodev.handlers.views import reasons


async def verify_head(ctx: StepContext) -> Outcome:
    data, branch = ctx.data, ctx.data.branch
    standing = data.feature(VerifyData).standing
    await ctx.look()
    if standing == "stranger" and ctx.runs_tests and branch.head not in data.governance.approved:
        raise await _ask(ctx, "stranger", wording.STRANGER, [branch.head])
    if standing != "writer" and not await _take_turn(ctx.service, ctx.task):
        return ctx.go(State.RUNNING, wait=WATCH_SECONDS)
    await _find_merge_base(ctx)
    await _settle_dependencies(ctx)
    data.proof = await prove(ctx, branch.base, branch.head)
    evidence = data.proof.evidence
    if not evidence.failing and (keys := unaccepted(data, evidence)):
        raise await _ask(ctx, "weakened", wording.ACCEPT, keys)
    return ctx.go(State.COMPLETED, wording.VERIFIED)


async def _find_merge_base(ctx: StepContext) -> None:
    branch = ctx.data.branch
    tip = await ctx.destination.find_base(branch.base_name)
    await ctx.destination.fetch(branch.head)
    if (base := await ctx.mirror.merge_base(tip.commit, branch.head)) is None:
        raise StopStep(State.FAILED, reasons.UNRELATED)
    branch.base, branch.default_branch_sha = base, tip.default_branch_sha


async def _settle_dependencies(ctx: StepContext) -> None:
    """Have changed dependencies approved. Set-up has a network, so it runs on the approved commit and no later one."""
    setup, branch = ctx.data.setup, ctx.data.branch
    approved_commit, setup.commit = setup.commit, None
    changed, content = await changed_dependencies(ctx, branch.base, branch.head)
    if not changed:
        setup.approved = ""
        return
    if content == setup.approved and approved_commit and await _is_still_there(ctx, approved_commit):
        setup.commit = approved_commit
        return
    setup.approved = ""
    raise await _ask(ctx, "dependencies", wording.dependencies(changed), [content])


async def _is_still_there(ctx: StepContext, commit: str) -> bool:
    try:
        return bool(await ctx.destination.fetch(commit))
    except MissingRef:
        return False


async def _ask(ctx: StepContext, kind: PauseKind, why: str, keys: list[str]) -> StopStep:
    await release(ctx.service, ctx.task)
    return ctx.pause(kind, why, keys)


async def wait_for_writer(ctx: StepContext) -> Outcome:
    data = ctx.data
    await ctx.look()
    await take_messages(ctx)
    assert data.pause
    if data.pause.rejected:
        return ctx.go(State.CANCELLED, wording.REJECTED)
    if not data.pause.answered:
        return ctx.go(State.PAUSED, wait=DAY)
    if data.proof:
        return ctx.go(State.COMPLETED, wording.VERIFIED)
    if data.pause.kind == "dependencies":
        data.setup.commit = data.branch.head
    data.feature(VerifyData).round += 1
    return ctx.go(State.RUNNING)


async def clean_up(ctx: StepContext) -> Outcome:
    await release(ctx.service, ctx.task)
    return ctx.go(ctx.task.state, wait=None)


async def release(service: Service, task: Task) -> None:
    """Give up the checkout, which holds nobody's work, and the turn."""
    await service.resource(agent_runtime).workspaces.remove(task.id)
    await leave_queue(service, task)


async def _change_queue(service: Service, change: Callable[[Slots], Slots]) -> Slots:
    return Slots(**await service.storage(VERIFY).update("slots", lambda old: change(Slots(**old or {})).model_dump()))


async def _take_turn(service: Service, task: Task) -> bool:
    """Outsiders' code waits in one queue for all repositories, so that it cannot occupy every worker."""
    most = service.settings_of(VerifySettings).max_outside_verifications
    return task.id in (await _change_queue(service, lambda slots: slots.asked_for(task.id, most))).holders


async def leave_queue(service: Service, task: Task) -> None:
    slots = await _change_queue(service, lambda slots: slots.without(task.id))
    next_up = slots.next_up(service.settings_of(VerifySettings).max_outside_verifications)
    await service.tasks.wake(await service.tasks.with_ids(next_up))
