"""Triage of a new issue. Anyone can cause it, so it has a small budget of its own and writes only one comment."""

from autodev.agents.guards import check_plan
from autodev.agents.models.metered import OverBudget
from autodev.agents.roles.triager import TRIAGER, triage_input
from autodev.app import Context
from autodev.app.core.errors import Ignored
from autodev.app.core.task import Outcome, RepositoryRef, State
from autodev.app.framework.service import Service
from autodev.app.github.models import Issue
from autodev.handlers.features.roles import wording
from autodev.handlers.features.roles.data import TRIAGE, RolesData, TriageResult
from autodev.handlers.features.roles.settings import RolesConfig, RolesSettings
from autodev.handlers.pipeline.agent import describe_task, run_role
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.single_step import base_checkout, repository_facts
from autodev.handlers.pipeline.spending import standing
from autodev.handlers.pipeline.starting import Authorisation, TaskRequest, config_of, declining_silently, start_task
from autodev.handlers.task.budget import Cap, daily_cap
from autodev.handlers.task.data import BY_CONFIGURATION
from autodev.handlers.views import ignored


def _daily_cap(service: Service, repository: RepositoryRef) -> Cap:
    usd = service.settings_of(RolesSettings).max_triage_daily_usd
    return daily_cap("triage", f"triage:{repository.id}", usd, service.clock.now())


async def start_triage(ctx: Context) -> None:
    issue, service = Issue.model_validate(ctx.payload["issue"]), ctx.service
    if ctx.sender is None:
        raise Ignored
    with declining_silently():
        effective = await config_of(service, ctx.repo)
    if not (config := effective.config).feature(RolesConfig).triage:
        raise Ignored
    if (config.trigger == "opened" or issue.has_label(config.label)) and await ctx.repo.can_write(ctx.sender):
        raise Ignored  # AutoDev is taking it already.
    # So that a flood of issues makes no tasks, a look is begun only if it could be paid for in full.
    [(daily, spent)] = await standing(service, [_daily_cap(service, ctx.repo.ref)])
    if spent and spent + service.settings_of(RolesSettings).max_triage_usd > daily.usd:
        raise Ignored(ignored.cap_reached("triage"))
    allowed, cause = Authorisation(BY_CONFIGURATION, effective), f"triage:{ctx.subject.key}"
    await start_task(service, TaskRequest(TRIAGE, ctx.subject, allowed, cause, issue, ctx.private))


async def triage(ctx: StepContext) -> Outcome:
    assert ctx.task.subject.repository
    await ctx.look()
    checkout = await base_checkout(ctx)
    files = await checkout.mirror.files(checkout.commit)
    agent_input = triage_input(await describe_task(ctx), files, await repository_facts(ctx, labels=True, people=True))
    own = Cap("triage", f"triage:{ctx.task.id}", ctx.service.settings_of(RolesSettings).max_triage_usd)
    caps = [_daily_cap(ctx.service, ctx.task.subject.repository), own]
    try:
        found = await run_role(ctx, ctx.name(TRIAGE), TRIAGER, agent_input, checkout, caps=caps)
    except OverBudget:  # Nobody asked for this, so nobody is asked to raise the cap.
        return ctx.go(State.CANCELLED, wording.TRIAGE_SPENT)
    except StopStep as stop:  # A failed task would keep its checkout for days.
        return ctx.go(State.CANCELLED, str(stop))
    obstacles = [violation.rule for violation in check_plan(found.complexity, found.files, ctx.rules)]
    ctx.data.feature(RolesData).triaged = TriageResult(assessment=found, obstacles=list(dict.fromkeys(obstacles)))
    return ctx.go(State.COMPLETED, wording.TRIAGED)
