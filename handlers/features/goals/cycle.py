"""The one step of a cycle: consult the director, admit, open the issues, and start their tasks."""

import contextlib
from dataclasses import replace
from typing import get_args

from pydantic import BaseModel

from autodev.agents.loop.role import RequestContent
from autodev.agents.models.metered import OverBudget
from autodev.agents.roles.director import DIRECTOR, Direction, Proposal, Worker, director_input
from autodev.app.core.errors import ConfigError, Declined
from autodev.app.core.task import AuditEvent, Outcome, State, Subject
from autodev.app.github import text
from autodev.app.github.models import User
from autodev.handlers.features.goals import admission, wording
from autodev.handlers.features.goals.data import (
    PROPOSED,
    Backlog,
    Goal,
    GoalSettings,
    GoalVerdict,
    PieceOfWork,
    ScoredProposal,
)
from autodev.handlers.features.goals.progress import Goals, inputs_hash
from autodev.handlers.pipeline.agent import describe_task, run_role
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.hooks import Specialist
from autodev.handlers.pipeline.per_repository import history_of
from autodev.handlers.pipeline.single_step import base_checkout, open_issue, repository_facts
from autodev.handlers.pipeline.starting import Authorisation, TaskRequest, config_of, repo_of, start_task
from autodev.handlers.task.budget import Cap
from autodev.handlers.task.data import RESOLVE, Branch, TaskData

MAX_EARLIER_PIECES = 60


class CycleData(BaseModel):
    """A cycle's inputs and decisions, stored so that a resumed step decides nothing again."""

    goals: dict[int, Goal]
    direction: Direction | None = None
    scored: list[ScoredProposal] = []

    @property
    def admitted(self) -> list[ScoredProposal]:
        return [scored for scored in self.scored if not scored.refused]


async def run_cycle(ctx: StepContext) -> Outcome:
    goals = Goals(ctx.service, repo_of(ctx.service, ctx.task.subject))
    try:
        cycle = await _decide(ctx, goals)
        await goals.update(lambda backlog: _record(backlog, cycle, ctx.data.branch.base))
        begun = [await _begin(ctx, goals, cycle, scored) for scored in cycle.admitted]
    except OverBudget:  # Nobody asked for this cycle, so nobody is asked to raise the cap.
        why = wording.OVER_BUDGET
    except StopStep as stop:  # A failed task would keep its checkout for days.
        why = str(stop)
    except ConfigError as error:
        why = wording.bad_config(error)
    else:
        await goals.report()
        return ctx.go(State.COMPLETED, wording.ended(sum(begun)))
    await goals.skip_cycle(why)
    return ctx.go(State.CANCELLED, why)


async def _decide(ctx: StepContext, goals: Goals) -> CycleData:
    service, repo, backlog = ctx.service, goals.repo, await goals.load()
    first = backlog.model_dump(mode="json", include={"goals"})
    cycle = CycleData.model_validate(await ctx.storage.update("agenda", lambda kept: kept or first))
    if cycle.direction:
        return cycle
    if not cycle.goals:
        raise StopStep(State.CANCELLED, wording.NO_GOALS)
    checkout, record = await base_checkout(ctx), await history_of(service, repo.ref)
    # What the director reads reaches the coder, so it is shown no title that just anybody could have written.
    known = await repository_facts(ctx, own_issues=not ctx.data.terms.private)
    ours = {*cycle.goals, *(piece.number for piece in backlog.pieces)}
    known = replace(known, issues={number: title for number, title in known.issues.items() if number not in ours})
    available = {"coder", *(each.name for each in service.supplied(Specialist) if each.is_available(ctx))}
    workers: list[Worker] = [worker for worker in get_args(Worker) if worker in available]
    agent_input = director_input(
        await describe_task(ctx),
        {number: RequestContent(goal.title, goal.body) for number, goal in cycle.goals.items()},
        await checkout.mirror.files(checkout.commit),
        known,
        workers=workers,
        earlier=[wording.for_director(piece) for piece in backlog.pieces[::-1][:MAX_EARLIER_PIECES]],
        record=record.digest(),
        room=(await goals.capacity_left(backlog)).places,
    )
    cap = Cap("agent", f"director:{ctx.task.id}", service.settings_of(GoalSettings).max_director_usd)
    cycle.direction = await run_role(ctx, ctx.name("direction"), DIRECTOR, agent_input, checkout, caps=[cap])
    room = await goals.capacity_left(backlog)
    others = [issue.title for issue in await repo.issues.latest(100) if issue.number not in ours]
    cycle.scored = admission.admit(cycle.direction.proposals, backlog.pieces, others, record, room)
    ranked = [scored.model_dump(exclude={"proposal": {"body"}}) for scored in cycle.scored]
    ctx.events.append(AuditEvent("Ranked the proposals", details={"room": vars(room), "ranked": ranked}))
    await ctx.storage.put("agenda", cycle.model_dump(mode="json"))
    return cycle


def _record(backlog: Backlog, cycle: CycleData, commit: str) -> None:
    assert cycle.direction
    for scored in cycle.admitted:
        key = admission.issue_key(scored.proposal)
        facts = scored.proposal.model_dump(include=set(PieceOfWork.model_fields))
        if all(piece.key != key for piece in backlog.pieces):
            backlog.pieces.append(PieceOfWork(key=key, scores=wording.scores(scored), usd=scored.usd, **facts))
    for appraisal in cycle.direction.appraisals:
        left_out = [scored for scored in cycle.scored if scored.refused and scored.proposal.goal == appraisal.goal]
        if appraisal.goal in backlog.goals:
            backlog.verdicts[appraisal.goal] = GoalVerdict(standing=appraisal.standing, left_out=left_out)
    nothing = backlog.goals == cycle.goals and all(scored.refused in ("repeat", "weak") for scored in cycle.scored)
    backlog.note, backlog.fruitless = "", inputs_hash(backlog, commit) if nothing else ""


async def _begin(ctx: StepContext, goals: Goals, cycle: CycleData, scored: ScoredProposal) -> bool:
    """Open a proposal's issue and start its task, if its goal has outlasted the director's run. Safe to repeat."""
    proposal, key = scored.proposal, admission.issue_key(scored.proposal)
    goal, effective = cycle.goals[proposal.goal], await config_of(ctx.service, goals.repo)
    if (await goals.load()).goals.get(goal.number) != goal or not await goals.recheck(goal, effective):
        return False
    await ctx.save()  # A cycle that has been cancelled or paused meanwhile stops here.
    body = wording.issue(scored, goal)
    number = await open_issue(ctx, key, proposal.title, body, [PROPOSED], kind="goal", summary=proposal.body)

    def numbered(backlog: Backlog) -> None:
        backlog.pieces = [p.model_copy(update={"number": number}) if p.key == key else p for p in backlog.pieces]

    await goals.update(numbered)
    await _start(ctx, cycle, proposal, number, Authorisation(goal.by, effective))  # `recheck` has just checked.
    return True


async def _start(ctx: StepContext, cycle: CycleData, proposal: Proposal, number: int, allowed: Authorisation) -> None:
    """Start the task in the name of the goal's writer, with the director's text, whatever the issue says now."""
    service, data, repo = ctx.service, ctx.data, repo_of(ctx.service, ctx.task.subject)
    issue, subject = await repo.issues.get(number), Subject.issue(repo.ref, number)
    if issue is None or issue.state == "closed":
        return
    # One outsider's goal may have shaped any proposal of the cycle.
    author = User() if any(goal.outsider for goal in cycle.goals.values()) else User(login=allowed.person)
    seen = issue.model_copy(update={"title": proposal.title, "body": text.block(proposal.body), "user": author})
    cause = repo.ref.link("proposed", number)
    kind = RESOLVE if proposal.worker == "coder" else service.named(Specialist)[proposal.worker].kind

    def prepare(new: TaskData) -> None:
        if proposal.worker == "qa":  # With its commits known, it looks for no pull request.
            known = data.branch.model_dump(include={"base", "base_name", "default_branch_sha"})
            new.branch = Branch(head=data.branch.base, **known)

    with contextlib.suppress(Declined):  # A person has just started it.
        await start_task(service, TaskRequest(kind, subject, allowed, cause, seen, data.terms.private, prepare=prepare))
