"""Who makes a change, and what they are told."""

import tempfile
from functools import partial
from pathlib import Path

from autodev.agents.coder import CODER, Change, coder_brief
from autodev.agents.evidence.runners import run_suite
from autodev.agents.fixer import FIXER, Failure, fixer_brief
from autodev.agents.guards.paths import normalise
from autodev.agents.sources import planned_sources
from autodev.agents.workspace import Checkout
from autodev.app.tasks.states import State
from autodev.handlers.config.projects import suites_of
from autodev.handlers.destinations.base import Halt
from autodev.handlers.steps.agent import assignment, consult
from autodev.handlers.steps.environment import environment, project
from autodev.handlers.steps.run import Run
from autodev.handlers.views import objections, reasons
from autodev.handlers.work import Cursor, Purpose


async def produce(run: Run, cursor: Cursor, checkout: Checkout) -> Change:
    """A file that the plan or an amendment names is part of the change, even if git ignores it."""
    work = run.work
    assert work.plan
    if cursor.needs_no_agent(checkout.conflicts):
        return _by_git(run, cursor)
    checkout.keep(map(normalise, [*work.plan.files, *(amendment.path for amendment in work.amendments)]))
    change = await _by_agent(run, cursor, checkout)
    stored = await checkout.snapshot()
    checkout.keep(normalise(amendment.path) for amendment in change.amendments)
    if await checkout.snapshot() != stored:
        await run.storage.put_blob(cursor.name, await checkout.patch())
    return change


async def _by_agent(run: Run, cursor: Cursor, checkout: Checkout) -> Change:
    work = run.work
    assert work.plan
    told = await assignment(run, problem=(await environment(run)).problem)
    diff = (await checkout.mirror.diff(work.base, cursor.start)).text
    if cursor.purpose in (Purpose.CODE, Purpose.REVISE):
        opens_pull = cursor.purpose == Purpose.CODE and cursor.step in (None, work.steps)
        brief = coder_brief(
            told,
            work.plan,
            findings=work.findings,
            feedback=cursor.feedback,
            earlier=work.rounds,
            diff=diff,
            sources=await planned_sources(work.plan, partial(checkout.mirror.read, cursor.start)),
            step=cursor.step,
            template=await run.destination.pull_template() if opens_pull else "",
        )
        return await consult(run, cursor.name, CODER, brief, checkout, cursor.objections)
    with tempfile.TemporaryDirectory(dir=run.shop.workspaces.root) as folder:
        failures = await _failures(run, cursor, checkout, Path(folder)) if cursor.purpose == Purpose.FIX else []
        brief = fixer_brief(
            told, work.plan, failures=failures, conflicts=checkout.conflicts, earlier=work.rounds, diff=diff
        )
        change = await consult(run, cursor.name, FIXER, brief, checkout, cursor.objections)
    if cursor.purpose == Purpose.FIX:
        return change
    return change.model_copy(update={"message": _by_git(run, cursor).message})


def _by_git(run: Run, cursor: Cursor) -> Change:
    if cursor.purpose == Purpose.MERGE:
        return Change(message=f"chore: merge {run.work.base_branch}"[:100])
    return Change(message=f"revert: {run.work.asked.title}"[:100] + f"\n\nThis undoes #{run.task.subject.number}.")


async def _failures(run: Run, cursor: Cursor, checkout: Checkout, folder: Path) -> list[Failure]:
    """CI's logs, or else the same failure in the sandbox. With neither, a fix would be a guess."""
    verdict = run.work.ci
    assert verdict
    failures = await run.destination.failures(verdict, folder)
    if failures or await run.storage.transcript(cursor.name):
        return failures
    if failures := await _reproduce(run, checkout):
        return failures
    run.work.cursor = None
    if not run.work.commits:
        raise Halt(State.FAILED, reasons.unreadable(verdict))
    raise run.pause("failure", reasons.unreadable(verdict))


async def _reproduce(run: Run, checkout: Checkout) -> list[Failure]:
    proof, prepared = run.work.proof, await environment(run)
    if proof:
        evidence = proof.evidence
        failing = evidence.broken or evidence.new_failing
        return [Failure(objections.reproduced(", ".join(proof.suites)), evidence.excerpt)] if failing else []
    failures = []  # A person's branch has no evidence yet.
    if prepared.sandbox.executes and not prepared.problem and run.work.config.local_tests:
        for suite in suites_of(run.work.config, (await project(run)).packages):
            ran = await run_suite(prepared.sandbox, checkout, suite, run.shop.settings.test_seconds)
            if not ran.problem and not ran.passed:
                failures.append(Failure(objections.reproduced(suite.id), ran.excerpt))
        await checkout.restore(b"")
    return failures
