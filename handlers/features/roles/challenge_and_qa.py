"""Run the challenger or browser QA: a model proposes tests, and running them decides what is a fault."""

import functools

from autodev.agents.browser import Browser
from autodev.agents.evidence.reproduction import Reproduction, ReproductionRun, first_failure, reproduce
from autodev.agents.prompts import encodable
from autodev.agents.roles.challenger import (
    CHALLENGER,
    Claim,
    ClaimTrial,
    challenger_input,
    objection_to,
    read_test,
    tampered,
)
from autodev.agents.roles.qa import Scenario, qa_input, qa_role
from autodev.agents.roles.repository_facts import RepositoryFacts
from autodev.app.core.task import AuditEvent, State
from autodev.handlers.features.roles import wording
from autodev.handlers.features.roles.data import CHALLENGE, Examination, Examiner, Fault, RolesData
from autodev.handlers.features.roles.settings import RolesConfig
from autodev.handlers.pipeline.agent import describe_task, run_role
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.environment import changed_dependencies, environment
from autodev.handlers.pipeline.single_step import repository_facts
from autodev.handlers.task.decisions import short_fingerprint

OBSERVED_CHARS = 1500


async def why_not_runnable(ctx: StepContext) -> str:
    """Say why the head's code cannot be run, or "" if it can."""
    data = ctx.data
    if not ctx.runs_tests:
        return wording.NOTHING_RUNS
    await ctx.destination.fetch(data.branch.base, data.branch.head, data.branch.default_branch_sha)
    # Set-up never runs on an unapproved head, and a missing library would look like a fault of the change.
    changed, content = await changed_dependencies(ctx, data.branch.base, data.branch.head)
    if changed and content != data.setup.approved:
        return wording.dependencies_changed(changed[0])
    problem = (await environment(ctx)).problem
    return wording.setup_failed(problem) if problem else ""


async def run_examination(ctx: StepContext, examiner: Examiner, *, commanded: bool = False) -> Examination:
    """Have the challenger or browser QA test the head. Coming to no result is reported, and does not end the task."""
    head = ctx.data.branch.head
    name = ctx.name(f"{examiner}-{head[:12]}")
    key = f"{ctx.task.id}/{name}"
    found = Examination(
        examiner=examiner, task=ctx.task.id, key=key, at=ctx.now, commit=head, checked=head, commanded=commanded
    )
    found.of_change = head != ctx.data.branch.base
    found.not_run = await why_not_runnable(ctx)
    try:
        if not found.not_run:
            await (_challenge if examiner == CHALLENGE else _browse)(ctx, name, found)
    except StopStep as stop:
        if stop.state != State.FAILED:
            raise
        found.not_run = str(stop)
    await ctx.checkout(head)  # Whatever the tests wrote is no part of the task's work.
    ctx.data.feature(RolesData).examinations[examiner] = found
    figures = {"examiner": examiner, "reproduced": len(found.faults), "dismissed": len(found.dismissed)}
    ctx.events.append(AuditEvent(f"{wording.NAMES[examiner]}: {wording.headline(found)}", details=figures))
    await ctx.save()
    return found


async def _challenge(ctx: StepContext, name: str, found: Examination) -> None:
    data, checkout = ctx.data, await ctx.checkout(found.commit)
    diff, files, issues = await _material(ctx)
    agent_input = challenger_input(await describe_task(ctx), diff, checkout, files, issues, data.plan)
    result = await run_role(ctx, name, CHALLENGER, agent_input, checkout)
    # It is told once. Whatever it then leaves changed, only its tests are carried over to a clean checkout.
    if result.findings and (paths := tampered(await checkout.diff())):
        result = await run_role(ctx, name, CHALLENGER, agent_input, checkout, [objection_to(paths)])
    found.tried = result.tried
    for claim, test in [(claim, read_test(checkout, claim)) for claim in result.findings]:
        ran = await (await _trial(ctx, claim, test)).reproduce(base=data.branch.base, head=data.branch.head)
        if ran.reproduces:
            found.faults.append(await _fault(ctx, claim, test, ran))
        else:
            found.dismissed.append(wording.dismissed(ran))


async def _browse(ctx: StepContext, name: str, found: Examination) -> None:
    data, app = ctx.data, ctx.data.config.feature(RolesConfig).app
    assert app
    first = await Browser((await environment(ctx)).sandbox, app).first_page(await ctx.checkout(data.branch.head))
    if first.outcome != "passed":
        found.not_run = first.message
        return
    diff, files, issues = await _material(ctx)
    agent_input = qa_input(await describe_task(ctx), diff, first.page, files, issues, data.plan)
    tour = await run_role(ctx, name, qa_role(app), agent_input, await ctx.checkout(data.branch.head))
    found.tried = tour.tried
    for number, scenario in enumerate(tour.tests, 1):
        ran = await reproduce(functools.partial(_visit, ctx, scenario.code), base=data.branch.base, head=found.commit)
        if ran.failures:
            found.faults.append(fault := await _fault(ctx, scenario, scenario.code, ran))
            if picture := ran.on_head[0].screenshot:
                fault.screenshot = f"{name}-{number}.png"
                await ctx.storage.put_blob(fault.screenshot, picture)
        elif ran.on_head[0].outcome == "passed":
            found.passed += 1
        else:
            found.dismissed.append(wording.dismissed(ran))


async def _material(ctx: StepContext) -> tuple[str, set[str], RepositoryFacts]:
    """The diff, the files and the open issues. These can reach the coder, so strangers' titles are left out."""
    branch, issues = ctx.data.branch, await repository_facts(ctx, own_issues=not ctx.data.terms.private)
    return (await ctx.mirror.diff(branch.base, branch.head)).text, set(await ctx.mirror.files(branch.head)), issues


async def _trial(ctx: StepContext, claim: Claim, test: str) -> ClaimTrial:
    return ClaimTrial(claim, test, (await environment(ctx)).sandbox, ctx.checkout)


async def _visit(ctx: StepContext, code: str, commit: str) -> ReproductionRun:
    if (app := ctx.data.config.feature(RolesConfig).app) is None:
        return ReproductionRun("void")
    browser = Browser((await environment(ctx)).sandbox, app)
    return (await browser.run(await ctx.checkout(commit), code)).as_attempt()


async def _fault(ctx: StepContext, claim: Claim | Scenario, test: str, ran: Reproduction) -> Fault:
    first = ran.on_head[0]
    content = await ctx.mirror.read(ctx.data.branch.head, claim.path, 2**22) or b""
    accused = b"".join(content.split(b"\n")[claim.line - 1 : claim.line] if claim.line else [])
    # The text of the line outlasts a change of line numbers, and of the model's wording.
    place = " ".join((accused.decode(errors="replace").strip() or claim.title.casefold()).split())
    return Fault(
        claim=claim,
        test=test,
        key=short_fingerprint(claim.path, place),
        observed=_observed(first),
        failures=ran.failures,
        predates_change=ran.predates_change,
        console=list(first.console),
    )


def _observed(attempt: ReproductionRun) -> str:
    return encodable(attempt.output.strip()[-OBSERVED_CHARS:])


async def recheck(ctx: StepContext, examination: Examination) -> None:
    """Run the tests of the open faults on a newer head. No model is asked."""
    head = ctx.data.branch.head
    for fault in examination.open_faults:
        if isinstance(fault.claim, Claim):
            attempt = (await _trial(ctx, fault.claim, fault.test)).attempt
        else:
            attempt = functools.partial(_visit, ctx, fault.test)
        if still := await first_failure(attempt, head):
            fault.observed = _observed(still)
        else:
            fault.gone_in = head
    examination.checked = head
    await ctx.checkout(head)
