"""The commands by which people govern a task: plan, approve, reject, budget and split."""

import re

from autodev.agents.roles.coder import Feedback
from autodev.app import Router
from autodev.app.core.errors import Declined
from autodev.app.core.states import State
from autodev.app.core.task import Task
from autodev.app.framework.calls import Call, command
from autodev.handlers.commands import directs, open_issue, pass_on, with_remark
from autodev.handlers.pipeline.budgets.grants import give_grant
from autodev.handlers.pipeline.lookup import own_tasks, task_at
from autodev.handlers.pipeline.publish import comment_id
from autodev.handlers.pipeline.starting import Order
from autodev.handlers.task.budget import Grant
from autodev.handlers.task.data import RESOLVE, SPLIT, Message, Pause, TaskData
from autodev.handlers.task.governance import Ruling
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.views import reasons, replies
from autodev.handlers.views.status import pause_key

router = Router()

# Anything like a version is taken for one, so that a slip in it is refused and not read as "whatever is waiting".
_VERSION = re.compile(r"(?:version\W*)?`?\b((?=[a-f]*\d)[0-9a-f]{6,}|[a-f]{10})\b`?[.,:!]?", re.IGNORECASE)
_DOLLARS = re.compile(r"\$?\s*(\d{1,6}(?:\.\d{1,2})?|\.\d{1,2})\s*(?:\$|usd|dollars?)?\.?", re.IGNORECASE | re.ASCII)


@command(router, "plan")
@directs
async def plan(order: Order) -> str | None:
    """Only plan this issue. The plan waits for `/autodev approve`."""
    open_issue(order.call)
    return await order.start(RESOLVE, show_plan=True)


@command(router, "approve [VERSION]")
@directs
async def approve(order: Order) -> str | None:
    """Accept the plan, diff, split, weakened tests or changed dependencies that AutoDev has shown."""
    await _rule(order.call, approved=True)
    return None


@command(router, "reject REASON")
@directs
async def reject(order: Order) -> str | None:
    """Turn down what AutoDev has shown. It tries again as REASON says, and asks again."""
    await _rule(order.call, approved=False)
    return None


async def _rule(call: Call, *, approved: bool) -> None:
    # A reason may well name a commit, so there only the first word counts.
    named = _VERSION.search(call.arguments.partition("\n")[0]) if approved else _VERSION.match(call.arguments)
    reason = call.arguments[named.end() if named else 0 :].strip()
    task, pause = await _awaited(call, named[1].lower() if named else None)
    if not (approved or reason):
        raise Declined(replies.REJECT_NEEDS_REASON)
    now = call.service.clock.now()
    ruling = Ruling(about=pause.kind, version=pause.version, approved=approved, by=call.person, at=now, reason=reason)
    said = with_remark(call, reason) or call.remark
    await pass_on(call, task, said if approved else "")
    feedback = [] if approved else [Feedback(call.cause.replace(":", "-"), said, author=call.person)]
    message = Message(kind="ruling", ruling=ruling, feedback=feedback, director="" if approved else call.person)
    await call.service.tasks.send_message(task, message.model_dump(), cause=call.cause)


async def _awaited(call: Call, version: str | None) -> tuple[Task, Pause]:
    """What the person was looking at: the version that they name, or else the last one posted before their comment."""
    paused = [task for task in await own_tasks(call.service, call.subject) if task.state == State.PAUSED]
    waiting = [(task, pause) for task in paused if (pause := TaskData.of(task).pause) and pause.approvable]
    if not waiting:
        raise Declined(replies.NOTHING_TO_APPROVE)
    if version is None and (len(waiting) > 1 or not call.sequence):
        raise Declined(replies.name_the_version([pause for _, pause in waiting]))
    for task, pause in waiting:
        if version is None:
            asked_in = await comment_id(call.service, task, pause_key(task, pause))
            if asked_in is not None and asked_in < call.sequence:
                return task, pause
        elif version == pause.version:
            return task, pause
    raise Declined(replies.APPROVAL_OUTDATED)


@command(router, "budget DOLLARS")
@directs
async def budget(order: Order) -> str | None:
    """Set what the task here may cost in all, up to the operator's ceiling."""
    call, service = order.call, order.call.service
    typed = _DOLLARS.fullmatch(call.arguments.partition("\n")[0].strip())
    if typed is None or not float(typed[1]):
        return replies.BUDGET_USAGE
    usd, ceiling = float(typed[1]), service.settings_of(BotSettings).cost_ceiling
    if usd > ceiling:
        return replies.over_ceiling(ceiling if call.private else None)
    live = [task for task in await own_tasks(service, call.subject) if task.state.live]
    short = [task for task in live if (pause := TaskData.of(task).pause) and pause.cap]
    main = await task_at(service, call.subject)
    tasks = short or ([main] if main and main.state != State.COMPLETED else live)
    for task in tasks:
        await give_grant(service, task, Grant(usd=usd, by=call.person, at=service.clock.now(), sequence=call.sequence))
    await service.tasks.wake(tasks)
    if shared := [pause for task in short if (pause := TaskData.of(task).pause) and pause.cap and pause.cap.renews_at]:
        return replies.still_capped(shared[0])
    return None if tasks else replies.NO_TASK


@command(router, "split")
@directs
async def split(order: Order) -> str | None:
    """Propose small issues that together do this one. Once approved, they are opened and worked on in order."""
    call = order.call
    open_issue(call)
    task = await task_at(call.service, call.subject)
    if task and task.state.live:
        pause = TaskData.of(task).pause
        if not (pause and pause.kind == "plan"):
            return replies.already_live(task)
        await call.service.tasks.end(task, State.CANCELLED, reasons.split_by(call.person))
    return await order.start(SPLIT)
