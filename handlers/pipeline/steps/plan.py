"""NEW: find the base, have the planner make a plan, and pass it through its gate."""

import asyncio

from autodev.agents.guards import check_plan
from autodev.agents.locate.hints import hints
from autodev.agents.roles.planner import PLANNER, Plan, planner_input
from autodev.agents.roles.planner import Step as PlanStep
from autodev.app.core.task import Outcome, State
from autodev.handlers.pipeline.agent import describe_task, run_role
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.hooks import BeforePlan, BeforeWork
from autodev.handlers.pipeline.per_repository import history_of, take_slot
from autodev.handlers.pipeline.steps.end import close_branch
from autodev.handlers.pipeline.steps.gates import gate_plan, score_plan
from autodev.handlers.pipeline.steps.restore import recover_pushed_work
from autodev.handlers.task import decisions
from autodev.handlers.views import objections, reasons

JUST_NOW = 10


async def begin(ctx: StepContext, base_branch: str = "") -> None:
    """Find the base and name the branch. A retry goes back to its open pull request or undelivered work instead."""
    await recover_pushed_work(ctx)
    if ctx.data.pull:
        await close_branch(ctx)
        if ctx.data.pull.open:
            await take_slot(ctx.service, ctx.task, beyond_cap=True)  # Closing it gave the slot away.
            ctx.data.ci.since = ctx.data.work.active_at = ctx.now
            raise StopStep(State.WAITING_TESTS)
        ctx.data = ctx.data.afresh(ctx.data.request.anew())
    elif ctx.data.undelivered:
        raise StopStep(State.PLANNING_DONE)
    if ctx.data.branch.base or ctx.now - ctx.task.started_at > JUST_NOW:  # The handler has only just looked.
        await ctx.look()
    if not ctx.data.branch.base:
        ctx.data.branch.base_name = base_branch
        await ctx.find_base()
        ctx.begin_at(ctx.data.branch.base)
        task = ctx.task
        ctx.data.branch.name = decisions.branch_name(task.subject.number, ctx.data.request.title, task.id, task.run)
        await ctx.save()


async def plan(ctx: StepContext) -> Outcome:
    for before in ctx.service.supplied(BeforeWork):
        await before.run(ctx)
    await begin(ctx)
    data, governance = ctx.data, ctx.data.governance
    researchers = ctx.service.supplied(BeforePlan)
    while data.plan is None:
        research = "\n\n".join(filter(None, [await hook.run(ctx, governance.researching) for hook in researchers]))
        made = await _make_plan(ctx, research)
        data.work.conversations += 1
        if made.question:
            data.work.question = made.question
            raise ctx.pause("question", reasons.question(made.question))
        feasible = not check_plan(made.complexity, made.files, ctx.widest_rules)
        # How large the work is shows only in a plan, so research comes between a first plan and a second.
        wanted = (await score_plan(ctx, made)).research and feasible
        if wanted and researchers and not (research or governance.researching):
            governance.researching = True
            await ctx.save()
        else:
            data.plan = made
    gate_plan(ctx, data.plan)
    return ctx.go(State.PLANNING_DONE)


async def _make_plan(ctx: StepContext, research: str) -> Plan:
    asked, mirror, base = ctx.data.request, ctx.mirror, ctx.data.branch.base
    words = "\n".join([asked.title, asked.body, *(remark.text for remark in asked.comments)])
    await ctx.destination.fetch(base)
    index = ctx.runtime.workspaces.root / "indexes" / mirror.path.stem
    ranking = asyncio.create_task(hints(mirror, base, words, index))
    try:
        checkout, likely = await ctx.checkout(base), await ranking
    finally:
        ranking.cancel()
        await asyncio.wait([ranking])
    agent_input = planner_input(
        await describe_task(ctx),
        await mirror.files(base),
        hints=likely,
        record=(await history_of(ctx.service, ctx.task.subject.repository)).digest(),
        research=research,
    )
    name = ctx.name(f"{ctx.data.work.conversations}-plan")
    made = await run_role(ctx, name, PLANNER, agent_input, checkout)
    violations = [] if made.question else check_plan(made.complexity, made.files, ctx.widest_rules)
    # Another way may exist around a blocked file. An estimate is not sent back: it would only be shaded.
    if violations and all(violation.path for violation in violations):
        made = await run_role(ctx, name, PLANNER, agent_input, checkout, [objections.violations(violations)])
    return made


def fixed_plan(summary: str, done: str, detail: str, files: list[str]) -> Plan:
    """A plan of one step, for a kind of task that needs no planner."""
    step = PlanStep(title=summary, detail=detail)
    return Plan(summary=summary, kind="chore", done=[done], steps=[step], files=files or ["-"], complexity="S")
