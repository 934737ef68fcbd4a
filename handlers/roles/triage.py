"""A first look at a new issue. Anyone can cause it, so it has its own small budget, one comment, and no other voice."""

from autodev.agents.guards import check_plan
from autodev.agents.models import OverBudget
from autodev.agents.triager import TRIAGE as TRIAGER
from autodev.agents.triager import triage_brief
from autodev.app.context import Context
from autodev.app.github.models import Issue
from autodev.app.service import Service
from autodev.app.tasks.states import State
from autodev.app.tasks.task import Outcome, RepositoryRef
from autodev.handlers import request
from autodev.handlers.config.file import ConfigError
from autodev.handlers.destinations.base import Halt
from autodev.handlers.governance import money
from autodev.handlers.roles.common import base_checkout, tracker
from autodev.handlers.roles.memory import TRIAGE, Triaged
from autodev.handlers.roles.settings import RolesSettings
from autodev.handlers.roles.views import words
from autodev.handlers.starting import config_of
from autodev.handlers.steps.agent import assignment, consult
from autodev.handlers.steps.run import Run, step
from autodev.handlers.work import Work

ALLOWED_BY = "the repository's configuration"


def _daily_cap(service: Service, repository: RepositoryRef) -> money.Cap:
    usd = service.settings_of(RolesSettings).max_triage_daily_usd
    return money.daily_cap("triage", f"triage:{repository.id}", usd, service.clock.now())


def _issue_cap(service: Service, task_id: str) -> money.Cap:
    return money.Cap("triage", f"triage:{task_id}", service.settings_of(RolesSettings).max_triage_usd)


async def start_triage(ctx: Context) -> None:
    issue, service = Issue.model_validate(ctx.payload["issue"]), ctx.service
    if ctx.sender is None:
        return
    try:
        config = (await config_of(service, ctx.repo)).config
    except ConfigError:
        return
    if not config.triage:
        return
    if (config.trigger == "opened" or issue.has_label(config.label)) and await ctx.repo.can_write(ctx.sender):
        return  # AutoDev is taking it already.
    # So that a flood of issues makes no tasks, a look is begun only if it could be paid for in full.
    [(daily, spent)] = await money.standing(service, [_daily_cap(service, ctx.repo.ref)])
    if spent and spent + service.settings_of(RolesSettings).max_triage_usd > daily.usd:
        return
    asked = await request.of_issue(ctx.repo, issue)
    work = Work(asked=asked, config=config, private=ctx.private).model_dump(mode="json")
    await service.tasks.start(TRIAGE, ctx.subject, work, by=ALLOWED_BY, cause=f"triage:{ctx.subject.key}")


@step
async def triage(run: Run) -> Outcome:
    assert run.task.subject.repository
    await run.destination.look()
    checkout = await base_checkout(run)
    files = await checkout.mirror.files(checkout.commit)
    brief = triage_brief(await assignment(run), files, await tracker(run, labels=True, people=True))
    caps = [_daily_cap(run.service, run.task.subject.repository), _issue_cap(run.service, run.task.id)]
    try:
        found = await consult(run, run.name(TRIAGE), TRIAGER, brief, checkout, caps=caps)
    except OverBudget:  # Nobody asked for this, so nobody is asked to raise the cap.
        return run.go(State.CANCELLED, words.TRIAGE_SPENT)
    except Halt as halt:  # A failed task would keep its checkout for days.
        return run.go(State.CANCELLED, halt.reason)
    obstacles = [violation.rule for violation in check_plan(found.complexity, found.files, run.rules)]
    run.work.roles.triaged = Triaged(assessment=found, obstacles=list(dict.fromkeys(obstacles)))
    return run.go(State.COMPLETED, words.TRIAGED)
