"""Who makes a change, and what they are told."""

import tempfile
from functools import partial
from pathlib import Path

from autodev.agents.evidence.runners import run_suite
from autodev.agents.guards.paths import normalise
from autodev.agents.roles.coder import CODER, Change, coder_brief
from autodev.agents.roles.fixer import FIXER, Failure, fixer_brief
from autodev.agents.roles.sources import planned_sources
from autodev.agents.workspace import Checkout
from autodev.app.core.states import State
from autodev.handlers.destinations.base import Halt
from autodev.handlers.pipeline.agent import assignment, consult
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.environment import environment, project
from autodev.handlers.task.config.projects import suites_of
from autodev.handlers.task.data import Cursor, Purpose
from autodev.handlers.views import objections, reasons


async def produce(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> Change:
    """A file that the plan or an amendment names is part of the change, even if git ignores it."""
    data = ctx.data
    assert data.plan
    if cursor.needs_no_agent(checkout.conflicts):
        return _by_git(ctx, cursor)
    checkout.keep(map(normalise, [*data.plan.files, *(amendment.path for amendment in data.work.amendments)]))
    change = await _by_agent(ctx, cursor, checkout)
    stored = await checkout.snapshot()
    checkout.keep(normalise(amendment.path) for amendment in change.amendments)
    if await checkout.snapshot() != stored:
        await ctx.storage.put_blob(cursor.name, await checkout.patch())
    return change


async def _by_agent(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> Change:
    data = ctx.data
    assert data.plan
    told = await assignment(ctx, problem=(await environment(ctx)).problem)
    diff = (await checkout.mirror.diff(data.branch.base, cursor.start)).text
    if cursor.purpose in (Purpose.CODE, Purpose.REVISE):
        opens_pull = cursor.purpose == Purpose.CODE and cursor.step in (None, data.steps)
        brief = coder_brief(
            told,
            data.plan,
            findings=data.review.findings,
            feedback=cursor.feedback,
            earlier=data.work.rounds,
            diff=diff,
            sources=await planned_sources(data.plan, partial(checkout.mirror.read, cursor.start)),
            step=cursor.step,
            template=await ctx.destination.pull_template() if opens_pull else "",
        )
        return await consult(ctx, cursor.name, CODER, brief, checkout, cursor.objections)
    with tempfile.TemporaryDirectory(dir=ctx.runtime.workspaces.root) as folder:
        failures = await _failures(ctx, cursor, checkout, Path(folder)) if cursor.purpose == Purpose.FIX else []
        brief = fixer_brief(
            told, data.plan, failures=failures, conflicts=checkout.conflicts, earlier=data.work.rounds, diff=diff
        )
        change = await consult(ctx, cursor.name, FIXER, brief, checkout, cursor.objections)
    if cursor.purpose == Purpose.FIX:
        return change
    return change.model_copy(update={"message": _by_git(ctx, cursor).message})


def _by_git(ctx: StepContext, cursor: Cursor) -> Change:
    if cursor.purpose == Purpose.MERGE:
        return Change(message=f"chore: merge {ctx.data.branch.base_name}"[:100])
    return Change(message=f"revert: {ctx.data.request.title}"[:100] + f"\n\nThis undoes #{ctx.task.subject.number}.")


async def _failures(ctx: StepContext, cursor: Cursor, checkout: Checkout, folder: Path) -> list[Failure]:
    """CI's logs, or else the same failure in the sandbox. With neither, a fix would be a guess."""
    verdict = ctx.data.ci.verdict
    assert verdict
    failures = await ctx.destination.failures(verdict, folder)
    if failures or await ctx.storage.transcript(cursor.name):
        return failures
    if failures := await _reproduce(ctx, checkout):
        return failures
    ctx.data.cursor = None
    if not ctx.data.branch.commits:
        raise Halt(State.FAILED, reasons.unreadable(verdict))
    raise ctx.pause("failure", reasons.unreadable(verdict))


async def _reproduce(ctx: StepContext, checkout: Checkout) -> list[Failure]:
    proof, prepared = ctx.data.proof, await environment(ctx)
    if proof:
        evidence = proof.evidence
        failing = evidence.broken or evidence.new_failing
        return [Failure(objections.reproduced(", ".join(proof.suites)), evidence.excerpt)] if failing else []
    failures = []  # A person's branch has no evidence yet.
    if prepared.sandbox.executes and not prepared.problem and ctx.data.config.local_tests:
        for suite in suites_of(ctx.data.config, (await project(ctx)).packages):
            ran = await run_suite(prepared.sandbox, checkout, suite, ctx.runtime.settings.test_seconds)
            if not ran.problem and not ran.passed:
                failures.append(Failure(objections.reproduced(suite.id), ran.excerpt))
        await checkout.restore(b"")
    return failures
