"""The one step of a cycle: consult the director, admit, open the issues, and start their tasks."""

import contextlib
from dataclasses import replace
from typing import get_args

from pydantic import BaseModel

from autodev.agents.loop.role import RequestContent
from autodev.agents.models.metered import OverBudget
from autodev.agents.roles.director import DIRECTOR, Direction, Worker, director_input
from autodev.app.core.errors import ConfigError, Declined
from autodev.app.core.task import AuditEvent, Outcome, State, Subject
from autodev.app.github import text
from autodev.app.github.models import User
from autodev.app.github.repository import Repository
from autodev.handlers.features.goals import admission, progress, wording
from autodev.handlers.features.goals.data import (
    PROPOSED,
    Backlog,
    Goal,
    GoalSettings,
    GoalVerdict,
    PieceOfWork,
    ScoredProposal,
    load_backlog,
    update_backlog,
)
from autodev.handlers.pipeline.agent import describe_task, run_role
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.hooks import Specialist
from autodev.handlers.pipeline.per_repository import history_of
from autodev.handlers.pipeline.single_step import announce, base_checkout, repository_facts
from autodev.handlers.pipeline.starting import Authorisation, TaskRequest, config_of, repo_of, start_task
from autodev.handlers.task.budget import Cap
from autodev.handlers.task.config.model import EffectiveConfig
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
    repo = repo_of(ctx.service, ctx.task.subject)
    try:
        cycle = await _decide(ctx, repo)
        await update_backlog(ctx.service, repo.ref, lambda backlog: _record(backlog, cycle, ctx.data.branch.base))
        begun = [await _open_issue(ctx, repo, cycle, scored) for scored in cycle.admitted]
    except OverBudget:  # Nobody asked for this cycle, so nobody is asked to raise the cap.
        return await _give_up(ctx, repo, wording.OVER_BUDGET)
    except StopStep as stop:  # A failed task would keep its checkout for days.
        return await _give_up(ctx, repo, str(stop))
    except ConfigError as error:
        return await _give_up(ctx, repo, wording.bad_config(error))
    await progress.report(ctx.service, repo)
    return ctx.go(State.COMPLETED, wording.ended(sum(begun)))


async def _give_up(ctx: StepContext, repo: Repository, why: str) -> Outcome:
    await update_backlog(ctx.service, repo.ref, lambda backlog: setattr(backlog, "note", ctx.service.redact(why)))
    await progress.report(ctx.service, repo)
    return ctx.go(State.CANCELLED, why)


async def _decide(ctx: StepContext, repo: Repository) -> CycleData:
    service, backlog = ctx.service, await load_backlog(ctx.service, repo.ref)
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
        room=(await progress.capacity_left(service, backlog)).places,
    )
    cap = Cap("agent", f"director:{ctx.task.id}", service.settings_of(GoalSettings).max_director_usd)
    cycle.direction = await run_role(ctx, ctx.name("direction"), DIRECTOR, agent_input, checkout, caps=[cap])
    room = await progress.capacity_left(service, backlog)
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
    backlog.note, backlog.fruitless = "", progress.inputs_hash(backlog, commit) if nothing else ""


async def _open_issue(ctx: StepContext, repo: Repository, cycle: CycleData, scored: ScoredProposal) -> bool:
    """Open a proposal's issue and start its task, if its goal has outlasted the director's run. Safe to repeat."""
    service, proposal, key = ctx.service, scored.proposal, admission.issue_key(scored.proposal)
    goal, effective = cycle.goals[proposal.goal], await config_of(service, repo)
    if (await load_backlog(service, repo.ref)).goals.get(goal.number) != goal:
        return False
    if not await progress.recheck_goal(service, repo, effective, goal):
        return False
    await ctx.save()  # A cycle that has been cancelled or paused meanwhile stops here.
    number = await repo.issues.open_once(key, text.plain(proposal.title), wording.issue(scored, goal), [PROPOSED])

    def numbered(backlog: Backlog) -> None:
        backlog.pieces = [p.model_copy(update={"number": number}) if p.key == key else p for p in backlog.pieces]

    await update_backlog(service, repo.ref, numbered)
    await _start(ctx, repo, effective, cycle, scored, number)
    await announce(
        ctx,
        "issue_opened",
        f"{repo.ref.id}/{key}",
        kind="goal",
        title=proposal.title,
        summary=proposal.body,
        number=number,
    )
    return True


async def _start(
    ctx: StepContext,
    repo: Repository,
    effective: EffectiveConfig,
    cycle: CycleData,
    scored: ScoredProposal,
    number: int,
) -> None:
    """Start the task in the name of the goal's writer, with the director's text, whatever the issue says now."""
    service, data, proposal = ctx.service, ctx.data, scored.proposal
    issue, subject, by = await repo.issues.get(number), Subject.issue(repo.ref, number), cycle.goals[proposal.goal].by
    if issue is None or issue.state == "closed":
        return
    # One outsider's goal may have shaped any proposal of the cycle.
    author = User() if any(goal.outsider for goal in cycle.goals.values()) else User(login=by)
    seen = issue.model_copy(update={"title": proposal.title, "body": text.block(proposal.body), "user": author})
    cause = repo.ref.link("proposed", number)
    kind = RESOLVE if proposal.worker == "coder" else service.named(Specialist)[proposal.worker].kind

    def prepare(new: TaskData) -> None:
        if proposal.worker == "qa":  # With its commits known, it looks for no pull request.
            known = data.branch.model_dump(include={"base", "base_name", "default_branch_sha"})
            new.branch = Branch(head=data.branch.base, **known)

    allowed = Authorisation(by, effective)  # `recheck_goal` has just checked.
    with contextlib.suppress(Declined):  # A person has just started it.
        await start_task(service, TaskRequest(kind, subject, allowed, cause, seen, data.terms.private, prepare=prepare))
