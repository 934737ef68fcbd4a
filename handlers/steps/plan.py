"""NEW: find the base and make a plan."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from autodev.agents.guards import check_plan
from autodev.agents.locate.hints import hints
from autodev.agents.planner import PLANNER, Plan, planner_brief
from autodev.app.tasks.states import State
from autodev.app.tasks.task import Outcome
from autodev.handlers import decisions
from autodev.handlers.destinations.base import Halt
from autodev.handlers.governance.record import record_of
from autodev.handlers.rejoin import rejoin
from autodev.handlers.roles.hooks import research_report
from autodev.handlers.steps.agent import assignment, consult
from autodev.handlers.steps.gates import gate_plan, score_plan
from autodev.handlers.steps.publishing import gate_ticket
from autodev.handlers.steps.run import Run, step
from autodev.handlers.views import objections, reasons

JUST_NOW = 10
A = TypeVar("A")
B = TypeVar("B")


async def begin(run: Run, base_branch: str = "") -> None:
    """What every kind does first. A retry goes back to its open pull request or undelivered work instead."""
    await rejoin(run)
    if run.work.pull:
        await run.destination.clear_up()
        if run.work.pull.open:
            run.work.ci_since = run.work.active_at = run.now
            raise Halt(State.WAITING_TESTS)
        run.work = run.work.afresh()
    elif run.work.undelivered:
        raise Halt(State.PLANNING_DONE)
    if run.work.base or run.now - run.task.started_at > JUST_NOW:  # The handler has only just looked.
        await run.destination.look()
    if not run.work.base:
        run.work.base_branch = base_branch
        await run.destination.prepare()
        run.begin_at(run.work.base)
        task = run.task
        run.work.branch = decisions.branch_name(task.subject.number, run.work.asked.title, task.id, task.run)
        await run.save()


@step
async def plan(run: Run) -> Outcome:
    await gate_ticket(run)
    await begin(run)
    work, governance = run.work, run.work.governance
    while work.plan is None:
        research = await research_report(run, commission=governance.researching)
        made = await _make_plan(run, research)
        work.conversations += 1
        if made.question:
            work.question = made.question
            raise run.pause("question", reasons.question(made.question))
        feasible = not check_plan(made.complexity, made.files, run.widest_rules)
        # How large the work is shows only in a plan, so research comes between a first plan and a second.
        if (await score_plan(run, made)).research and feasible and not (research or governance.researching):
            governance.researching = True
            await run.save()
        else:
            work.plan = made
    gate_plan(run, work.plan)
    return run.go(State.PLANNING_DONE)


async def _together(first: Awaitable[A], second: Awaitable[B]) -> tuple[A, B]:
    """Unlike `gather`, it leaves neither running if the other fails."""
    tasks = asyncio.ensure_future(first), asyncio.ensure_future(second)
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def _make_plan(run: Run, research: str) -> Plan:
    asked, mirror, base = run.work.asked, run.destination.mirror, run.work.base
    words = "\n".join([asked.title, asked.body, *(remark.text for remark in asked.comments)])
    await run.destination.fetch(base)
    index = run.shop.workspaces.root / "indexes" / mirror.path.stem
    checkout, likely = await _together(run.checkout(base), hints(mirror, base, words, index))
    brief = planner_brief(
        await assignment(run),
        await mirror.files(base),
        hints=likely,
        record=(await record_of(run.service, run.task.subject.repository)).digest(),
        research=research,
    )
    name = run.name(f"{run.work.conversations}-plan")
    made = await consult(run, name, PLANNER, brief, checkout)
    violations = [] if made.question else check_plan(made.complexity, made.files, run.widest_rules)
    # Another way may exist around a blocked file. An estimate is not sent back: it would only be shaded.
    if violations and all(violation.path for violation in violations):
        made = await consult(run, name, PLANNER, brief, checkout, [objections.violations(violations)])
    return made
