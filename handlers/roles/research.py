"""Research: on request, or before a plan. A report is kept with its subject, so that any later task finds it."""

from autodev.agents.researcher import RESEARCHER, researcher_brief
from autodev.app.tasks.states import State
from autodev.app.tasks.task import Outcome
from autodev.handlers.roles.common import announce, base_checkout, fingerprint
from autodev.handlers.roles.memory import RESEARCH, Report
from autodev.handlers.roles.views import words
from autodev.handlers.steps.agent import assignment, consult
from autodev.handlers.steps.run import Run, step

FRESH_SECONDS = 7 * 86400


def _about(run: Run) -> str:
    return fingerprint(run.work.asked.title, run.work.asked.body)


async def recent_report(run: Run) -> Report | None:
    """One about the request as it now reads."""
    stored = await run.service.storage(run.task.subject.key).get(RESEARCH)
    report = Report.model_validate(stored) if stored else None
    return report if report and report.about == _about(run) and run.now - report.at <= FRESH_SECONDS else None


async def make_report(run: Run, question: str = "") -> Report:
    checkout, name = await base_checkout(run), run.name(RESEARCH)
    brief = researcher_brief(await assignment(run), await checkout.mirror.files(checkout.commit), question=question)
    found = await consult(run, name, RESEARCHER, brief, checkout)
    report = Report(research=found, key=f"{run.task.id}/{name}", commit=checkout.commit, at=run.now, about=_about(run))
    run.work.roles.report = report
    await run.save()
    summary, number = f"Recommended: {found.recommended}. {found.reason}", run.task.subject.number
    await announce(
        run, "finding", report.key, kind=RESEARCH, title=run.work.asked.title, summary=summary, number=number
    )
    await run.service.storage(run.task.subject.key).put(RESEARCH, report.model_dump(mode="json"))
    return report


@step
async def research_on_request(run: Run) -> Outcome:
    # Away from any issue, the question is the request itself.
    await make_report(run, run.work.asked.instruction if run.task.subject.number else "")
    return run.go(State.COMPLETED, words.RESEARCHED)
