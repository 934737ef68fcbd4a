"""The challenger and browser QA at work: a model proposes tests, and running them decides what is a fault."""

import functools

from autodev.agents.browser import Browser
from autodev.agents.challenger import CHALLENGER, Claim, challenger_brief, objection_to, read_test, tampered
from autodev.agents.claims import ClaimTrial
from autodev.agents.qa import Scenario, qa_brief, qa_role
from autodev.agents.reproduction import Attempt, Reproduction, reproduce, setback
from autodev.agents.templates import encodable
from autodev.agents.tracker import Tracker
from autodev.app.tasks.states import State
from autodev.app.tasks.task import AuditEvent
from autodev.handlers.destinations.base import Halt
from autodev.handlers.roles.common import fingerprint, tracker
from autodev.handlers.roles.memory import CHALLENGE, Examination, Examiner, Fault
from autodev.handlers.roles.views import words
from autodev.handlers.steps.agent import assignment, consult
from autodev.handlers.steps.environment import changed_dependencies, environment
from autodev.handlers.steps.run import Run

OBSERVED_CHARS = 1500


async def obstacle(run: Run) -> str:
    """Why the head's code cannot be run, if so."""
    work = run.work
    if not (run.shop.sandbox.executes and work.config.local_tests):
        return words.NOTHING_RUNS
    await run.destination.fetch(work.base, work.head, work.trusted)
    # Set-up never runs on an unapproved head, and a missing library would look like a fault of the change.
    changed, content = await changed_dependencies(run, work.base, work.head)
    if changed and content != work.setup.approved:
        return words.dependencies_changed(changed[0])
    problem = (await environment(run)).problem
    return words.setup_failed(problem) if problem else ""


async def conduct(run: Run, examiner: Examiner, *, commanded: bool = False) -> Examination:
    """An examiner that comes to no result is reported as such, and does not end the task."""
    head = run.work.head
    name = run.name(f"{examiner}-{head[:12]}")
    key = f"{run.task.id}/{name}"
    found = Examination(
        examiner=examiner, task=run.task.id, key=key, at=run.now, commit=head, checked=head, commanded=commanded
    )
    found.of_change = head != run.work.base
    found.not_run = await obstacle(run)
    try:
        if not found.not_run:
            await (_challenge if examiner == CHALLENGE else _browse)(run, name, found)
    except Halt as halt:
        if halt.state != State.FAILED:
            raise
        found.not_run = halt.reason
    await run.checkout(head)  # Whatever the tests wrote is no part of the task's work.
    run.work.roles.examinations[examiner] = found
    figures = {"examiner": examiner, "reproduced": len(found.faults), "dismissed": len(found.dismissed)}
    run.events.append(AuditEvent(f"{words.NAMES[examiner]}: {words.headline(found)}", details=figures))
    await run.save()
    return found


async def _challenge(run: Run, name: str, found: Examination) -> None:
    work, mirror = run.work, run.destination.mirror
    checkout = await run.checkout(work.head)
    diff, files = (await mirror.diff(work.base, work.head)).text, set(await mirror.files(work.head))
    brief = challenger_brief(await assignment(run), diff, checkout, files, await _known(run), work.plan)
    result = await consult(run, name, CHALLENGER, brief, checkout)
    # It is told once. Whatever it then leaves changed, only its tests are carried over to a clean checkout.
    if result.findings and (paths := tampered(await checkout.diff())):
        result = await consult(run, name, CHALLENGER, brief, checkout, [objection_to(paths)])
    found.tried = result.tried
    for claim, test in [(claim, read_test(checkout, claim)) for claim in result.findings]:
        ran = await (await _trial(run, claim, test)).reproduce(base=work.base, head=work.head)
        if ran.reproduces:
            found.faults.append(await _fault(run, claim, test, ran))
        else:
            found.dismissed.append(words.dismissed(ran))


async def _browse(run: Run, name: str, found: Examination) -> None:
    work, mirror, app = run.work, run.destination.mirror, run.work.config.app
    assert app
    first = await Browser((await environment(run)).sandbox, app).first_page(await run.checkout(work.head))
    if first.outcome != "passed":
        found.not_run = first.message
        return
    diff, files = (await mirror.diff(work.base, work.head)).text, set(await mirror.files(work.head))
    brief = qa_brief(await assignment(run), diff, first.page, files, await _known(run), work.plan)
    tour = await consult(run, name, qa_role(app), brief, await run.checkout(work.head))
    found.tried = tour.tried
    for number, scenario in enumerate(tour.tests, 1):
        ran = await reproduce(functools.partial(_visit, run, scenario.code), base=work.base, head=work.head)
        if ran.failures:
            found.faults.append(fault := await _fault(run, scenario, scenario.code, ran))
            if picture := ran.on_head[0].screenshot:
                fault.screenshot = f"{name}-{number}.png"
                await run.storage.put_blob(fault.screenshot, picture)
        elif ran.on_head[0].outcome == "passed":
            found.passed += 1
        else:
            found.dismissed.append(words.dismissed(ran))


async def _known(run: Run) -> Tracker:
    """What an examiner reads can reach the coder, so it is shown no title that just anybody could have written."""
    return await tracker(run, own_issues=not run.work.private)


async def _trial(run: Run, claim: Claim, test: str) -> ClaimTrial:
    return ClaimTrial(claim, test, (await environment(run)).sandbox, run.checkout)


async def _visit(run: Run, code: str, commit: str) -> Attempt:
    if (app := run.work.config.app) is None:
        return Attempt("void")
    browser = Browser((await environment(run)).sandbox, app)
    return (await browser.run(await run.checkout(commit), code)).as_attempt()


async def _fault(run: Run, claim: Claim | Scenario, test: str, ran: Reproduction) -> Fault:
    first = ran.on_head[0]
    content = await run.destination.mirror.read(run.work.head, claim.path, 2**22) or b""
    accused = b"".join(content.split(b"\n")[claim.line - 1 : claim.line] if claim.line else [])
    # The text of the line outlasts a change of line numbers, and of the model's wording.
    place = " ".join((accused.decode(errors="replace").strip() or claim.title.casefold()).split())
    return Fault(
        claim=claim,
        test=test,
        key=fingerprint(claim.path, place),
        observed=_observed(first),
        failures=ran.failures,
        predates_change=ran.predates_change,
        console=list(first.console),
    )


def _observed(attempt: Attempt) -> str:
    return encodable(attempt.output.strip()[-OBSERVED_CHARS:])


async def recheck(run: Run, examination: Examination) -> None:
    """Run the standing faults' tests on a newer head. No model is asked."""
    head = run.work.head
    for fault in examination.standing:
        if isinstance(fault.claim, Claim):
            attempt = (await _trial(run, fault.claim, fault.test)).attempt
        else:
            attempt = functools.partial(_visit, run, fault.test)
        if still := await setback(attempt, head):
            fault.observed = _observed(still)
        else:
            fault.gone_in = head
    examination.checked = head
    await run.checkout(head)
