"""Research: on request, or before a plan. A report is kept with its subject, so that any later task finds it."""

from autodev.agents.roles.researcher import RESEARCHER, researcher_input
from autodev.app.core.task import Outcome, State
from autodev.handlers.features.roles import wording
from autodev.handlers.features.roles.data import RESEARCH, ResearchReport, RolesData
from autodev.handlers.pipeline.agent import describe_task, run_role
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.request import note
from autodev.handlers.pipeline.single_step import announce, base_checkout
from autodev.handlers.task.decisions import short_fingerprint

FRESH_SECONDS = 7 * 86400


def _about(ctx: StepContext) -> str:
    return short_fingerprint(ctx.data.request.title, ctx.data.request.body)


async def make_report(ctx: StepContext, question: str = "") -> ResearchReport:
    checkout, name = await base_checkout(ctx), ctx.name(RESEARCH)
    agent_input = researcher_input(
        await describe_task(ctx), await checkout.mirror.files(checkout.commit), question=question
    )
    found = await run_role(ctx, name, RESEARCHER, agent_input, checkout)
    report = ResearchReport(
        research=found, key=f"{ctx.task.id}/{name}", commit=checkout.commit, at=ctx.now, about=_about(ctx)
    )
    ctx.data.feature(RolesData).report = report
    await ctx.save()
    summary, number = f"Recommended: {found.recommended}. {found.reason}", ctx.task.subject.number
    await announce(
        ctx, "finding", report.key, kind=RESEARCH, title=ctx.data.request.title, summary=summary, number=number
    )
    await ctx.service.storage(ctx.task.subject.key).put(RESEARCH, report.model_dump(mode="json"))
    return report


async def research_on_request(ctx: StepContext) -> Outcome:
    # Away from any issue, the question is the request itself.
    await make_report(ctx, ctx.data.request.instruction if ctx.task.subject.number else "")
    return ctx.go(State.COMPLETED, wording.RESEARCHED)


async def research_before_plan(ctx: StepContext, required: bool) -> str:
    """Return a report from the last seven days on the request as it now reads. If `required`, make one if need be."""
    stored = await ctx.service.storage(ctx.task.subject.key).get(RESEARCH)
    report = ResearchReport.model_validate(stored) if stored else None
    if report and report.about == _about(ctx) and ctx.now - report.at <= FRESH_SECONDS:
        return report.research.as_text()
    if required:
        try:
            return (await make_report(ctx)).research.as_text()
        except StopStep as stop:
            if stop.state != State.FAILED:
                raise
            note(ctx.data, [wording.NO_RESEARCH])
    return ""
