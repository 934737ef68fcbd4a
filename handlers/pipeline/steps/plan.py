"""NEW: find the base, have the planner make a plan, and pass it through its gate."""

import asyncio

from autodev.agents.guards import check_plan
from autodev.agents.roles.planner import PLANNER, TESTING_PLANNER, Plan, PlanWithTest, planner_input
from autodev.agents.roles.planner import Step as PlanStep
from autodev.app.core.task import Outcome, State
from autodev.handlers.pipeline.agent import describe_task, run_role
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.environment import note_trial, recipe
from autodev.handlers.pipeline.hooks import BeforePlan, BeforeWork
from autodev.handlers.pipeline.per_repository import history_of, take_slot
from autodev.handlers.pipeline.request import note
from autodev.handlers.pipeline.steps.baseline import running_base
from autodev.handlers.pipeline.steps.end import close_branch
from autodev.handlers.pipeline.steps.gates import gate_plan, score_plan
from autodev.handlers.pipeline.steps.repair import repair_recipe
from autodev.handlers.pipeline.steps.reproduce import (
    MOST_OBJECTIONS,
    NotReproduced,
    can_reproduce,
    confirm,
    find_regression,
    leads,
)
from autodev.handlers.pipeline.steps.restore import recover_pushed_work
from autodev.handlers.task import decisions
from autodev.handlers.task.data import RESOLVE
from autodev.handlers.views import objections, reasons, reproduction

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
            data.work.question, data.work.has_asked = made.question, True
            raise ctx.pause("question", reasons.question(made.question))
        feasible = not check_plan(made.complexity, made.files, ctx.widest_rules)
        # How large the work is shows only in a plan, so research comes between a first plan and a second.
        wanted = (await score_plan(ctx, made)).research and feasible
        if wanted and researchers and not (research or governance.researching):
            governance.researching = True
            await ctx.save()
        else:
            if data.bug:
                await find_regression(ctx, data.bug)
            data.plan = made
    gate_plan(ctx, data.plan)
    return ctx.go(State.PLANNING_DONE)


async def _make_plan(ctx: StepContext, research: str) -> Plan:
    """Have the planner make a plan, and where the tests run, a bug's failing test in the same conversation."""
    data, base = ctx.data, ctx.data.branch.base
    await ctx.destination.fetch(base, data.branch.default_branch_sha)
    ranking = asyncio.create_task(leads(ctx))
    try:
        await repair_recipe(ctx)
        reproduces, likely = data.config.reproduce_first and await can_reproduce(ctx), await ranking
    finally:
        ranking.cancel()
        await asyncio.wait([ranking])
    found, repository = await recipe(ctx), ctx.task.subject.repository
    if ctx.task.kind == RESOLVE:
        await note_trial(ctx, found)
    agent_input = planner_input(
        await describe_task(ctx, trial=found.trial),
        await ctx.mirror.files(base),
        hints=likely,
        # What was learnt since may give away the fix that a back-test replays.
        record=(await history_of(ctx.service, None if data.terms.backtest else repository)).digest(),
        research=research,
        reproduces=reproduces,
    )
    name, role = ctx.name(f"{data.work.conversations}-plan"), TESTING_PLANNER if reproduces else PLANNER
    objected: list[str] = []
    data.bug, warned = None, False
    while True:
        checkout = await ctx.checkout(base)
        async with running_base(ctx, found):
            made = await run_role(ctx, name, role, agent_input, checkout, objected)
        violations = [] if made.question else check_plan(made.complexity, made.files, ctx.widest_rules)
        # Another way may exist around a blocked file. An estimate is not sent back: it would only be shaded.
        if violations and all(violation.path for violation in violations) and not warned:
            warned = True
            objected.append(objections.violations(violations))
            continue
        if made.question or violations or not isinstance(made, PlanWithTest):
            return made
        if not made.failing_test:
            return _without_test(ctx, made, made.tried or made.summary) if made.is_unreproduced else made.as_plan()
        try:
            data.bug = await confirm(ctx, name, made.failing_test, checkout)
        except NotReproduced as why:
            if len(objected) - warned == MOST_OBJECTIONS:
                return _without_test(ctx, made, reproduction.dismissed(made.failing_test, str(why)))
            objected.append(objections.not_reproduced(str(why)))
        else:
            return made.as_plan()


def _without_test(ctx: StepContext, made: PlanWithTest, tried: str) -> Plan:
    """Ask before a fix is paid for. Once people have answered, or if there are none, the plan stands with a note."""
    data = ctx.data
    if data.work.has_asked or data.terms.unattended:
        note(data, [reproduction.WITHOUT_TEST])
        return made.as_plan()
    return Plan(question=reproduction.question(tried))


def fixed_plan(summary: str, done: str, detail: str, files: list[str]) -> Plan:
    """A plan of one step, for a kind of task that needs no planner."""
    step = PlanStep(title=summary.removesuffix("."), detail=detail)
    return Plan(summary=summary, kind="chore", done=[done], steps=[step], files=files or ["-"], complexity="S")
