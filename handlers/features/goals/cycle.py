"""The one step of a cycle: consult the director, admit, open the issues, and start their tasks."""

import contextlib
from dataclasses import replace
from typing import get_args

from pydantic import BaseModel

from autodev.agents.loop.role import RequestContent
from autodev.agents.models import OverBudget
from autodev.agents.roles.director import DIRECTOR, Direction, Worker, director_input
from autodev.app.core.errors import Declined
from autodev.app.core.states import State
from autodev.app.core.task import AuditEvent, Outcome, Subject
from autodev.app.framework.errors import ConfigError
from autodev.app.github import text
from autodev.app.github.models import User
from autodev.app.github.repository import Repository
from autodev.handlers.features.goals import admission, standing, words
from autodev.handlers.features.goals.board import PROPOSED, Board, Goal, Piece, Scored, Verdict, board_of, edit
from autodev.handlers.features.goals.settings import GoalSettings
from autodev.handlers.pipeline.agent import describe_task, run_role
from autodev.handlers.pipeline.context import StepContext, StopStep, step
from autodev.handlers.pipeline.history import history_of
from autodev.handlers.pipeline.hooks import Specialist
from autodev.handlers.pipeline.single_step import announce, base_checkout, repository_facts
from autodev.handlers.pipeline.starting import Authorisation, TaskRequest, config_of, repo_of, start_task
from autodev.handlers.task.budget import Cap
from autodev.handlers.task.config.model import Effective
from autodev.handlers.task.data import RESOLVE, Branch, TaskData

MOST_RECALLED = 60


class Agenda(BaseModel):
    """What the cycle goes by, kept so that a resumed step decides nothing anew."""

    goals: dict[int, Goal]
    direction: Direction | None = None
    scored: list[Scored] = []

    @property
    def admitted(self) -> list[Scored]:
        return [scored for scored in self.scored if not scored.refused]


@step
async def direct(ctx: StepContext) -> Outcome:
    repo = repo_of(ctx.service, ctx.task.subject)
    try:
        agenda = await _decide(ctx, repo)
        await edit(ctx.service, repo.ref, lambda board: _enter(board, agenda, ctx.data.branch.base))
        begun = [await _begin(ctx, repo, agenda, scored) for scored in agenda.admitted]
    except OverBudget:  # Nobody asked for this cycle, so nobody is asked to raise the cap.
        return await _give_up(ctx, repo, words.OVER_BUDGET)
    except StopStep as stop:  # A failed task would keep its checkout for days.
        return await _give_up(ctx, repo, str(stop))
    except ConfigError as error:
        return await _give_up(ctx, repo, words.bad_config(error))
    await standing.report(ctx.service, repo)
    return ctx.go(State.COMPLETED, words.ended(sum(begun)))


async def _give_up(ctx: StepContext, repo: Repository, why: str) -> Outcome:
    await edit(ctx.service, repo.ref, lambda board: setattr(board, "note", ctx.service.redact(why)))
    await standing.report(ctx.service, repo)
    return ctx.go(State.CANCELLED, why)


async def _decide(ctx: StepContext, repo: Repository) -> Agenda:
    service, board = ctx.service, await board_of(ctx.service, repo.ref)
    first = board.model_dump(mode="json", include={"goals"})
    agenda = Agenda.model_validate(await ctx.storage.update("agenda", lambda kept: kept or first))
    if agenda.direction:
        return agenda
    if not agenda.goals:
        raise StopStep(State.CANCELLED, words.NO_GOALS)
    checkout, record = await base_checkout(ctx), await history_of(service, repo.ref)
    # What the director reads reaches the coder, so it is shown no title that just anybody could have written.
    known = await repository_facts(ctx, own_issues=not ctx.data.terms.private)
    ours = {*agenda.goals, *(piece.number for piece in board.pieces)}
    known = replace(known, issues={number: title for number, title in known.issues.items() if number not in ours})
    available = {"coder", *(each.name for each in service.supplied(Specialist) if each.is_available(ctx))}
    workers: list[Worker] = [worker for worker in get_args(Worker) if worker in available]
    agent_input = director_input(
        await describe_task(ctx),
        {number: RequestContent(goal.title, goal.body) for number, goal in agenda.goals.items()},
        await checkout.mirror.files(checkout.commit),
        known,
        workers=workers,
        earlier=[words.for_director(piece) for piece in board.pieces[::-1][:MOST_RECALLED]],
        record=record.digest(),
        room=(await standing.room_in(service, board)).places,
    )
    cap = Cap("agent", f"director:{ctx.task.id}", service.settings_of(GoalSettings).max_director_usd)
    agenda.direction = await run_role(ctx, ctx.name("direction"), DIRECTOR, agent_input, checkout, caps=[cap])
    room = await standing.room_in(service, board)
    others = [issue.title for issue in await repo.issues.latest(100) if issue.number not in ours]
    agenda.scored = admission.admit(agenda.direction.proposals, board.pieces, others, record, room)
    ranked = [scored.model_dump(exclude={"proposal": {"body"}}) for scored in agenda.scored]
    ctx.events.append(AuditEvent("Ranked the proposals", details={"room": vars(room), "ranked": ranked}))
    await ctx.storage.put("agenda", agenda.model_dump(mode="json"))
    return agenda


def _enter(board: Board, agenda: Agenda, commit: str) -> None:
    assert agenda.direction
    for scored in agenda.admitted:
        key, facts = admission.key_of(scored.proposal), scored.proposal.model_dump(include=set(Piece.model_fields))
        if all(piece.key != key for piece in board.pieces):
            board.pieces.append(Piece(key=key, scores=words.scores(scored), usd=scored.usd, **facts))
    for appraisal in agenda.direction.appraisals:
        left_out = [scored for scored in agenda.scored if scored.refused and scored.proposal.goal == appraisal.goal]
        if appraisal.goal in board.goals:
            board.verdicts[appraisal.goal] = Verdict(standing=appraisal.standing, left_out=left_out)
    nothing = board.goals == agenda.goals and all(scored.refused in ("repeat", "weak") for scored in agenda.scored)
    board.note, board.fruitless = "", standing.outlook(board, commit) if nothing else ""


async def _begin(ctx: StepContext, repo: Repository, agenda: Agenda, scored: Scored) -> bool:
    """Safe to repeat. The goal is checked again, since the director may have taken minutes."""
    service, proposal, key = ctx.service, scored.proposal, admission.key_of(scored.proposal)
    goal, effective = agenda.goals[proposal.goal], await config_of(service, repo)
    if (await board_of(service, repo.ref)).goals.get(goal.number) != goal:
        return False
    if not await standing.still_holds(service, repo, effective, goal):
        return False
    await ctx.save()  # A cycle that has been cancelled or paused meanwhile stops here.
    number = await repo.issues.open_once(key, text.plain(proposal.title), words.issue(scored, goal), [PROPOSED])

    def numbered(board: Board) -> None:
        board.pieces = [p.model_copy(update={"number": number}) if p.key == key else p for p in board.pieces]

    await edit(service, repo.ref, numbered)
    await _start(ctx, repo, effective, agenda, scored, number)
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
    ctx: StepContext, repo: Repository, effective: Effective, agenda: Agenda, scored: Scored, number: int
) -> None:
    """In the name of the goal's writer, and with the director's text, whatever the issue says now."""
    service, data, proposal = ctx.service, ctx.data, scored.proposal
    issue, subject, by = await repo.issues.get(number), Subject.issue(repo.ref, number), agenda.goals[proposal.goal].by
    if issue is None or issue.state == "closed":
        return
    # One outsider's goal may have shaped any proposal of the cycle.
    author = User() if any(goal.outsider for goal in agenda.goals.values()) else User(login=by)
    seen = issue.model_copy(update={"title": proposal.title, "body": text.block(proposal.body), "user": author})
    cause = repo.ref.link("proposed", number)
    kind = RESOLVE if proposal.worker == "coder" else service.named(Specialist)[proposal.worker].kind

    def prepare(new: TaskData) -> None:
        if proposal.worker == "qa":  # With its commits known, it looks for no pull request.
            known = data.branch.model_dump(include={"base", "base_name", "default_branch_sha"})
            new.branch = Branch(head=data.branch.base, **known)

    allowed = Authorisation(by, effective)  # `still_holds` has just checked.
    with contextlib.suppress(Declined):  # A person has just started it.
        await start_task(service, TaskRequest(kind, subject, allowed, cause, seen, data.terms.private, prepare=prepare))
