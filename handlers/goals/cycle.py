"""The one step of a cycle: consult the director, admit, open the issues, and start their tasks."""

from dataclasses import replace

from pydantic import BaseModel

from autodev.agents.director import DIRECTOR, Direction, Worker, director_brief
from autodev.agents.models import OverBudget
from autodev.agents.roles import Request
from autodev.app.commands import Call
from autodev.app.github import text
from autodev.app.github.models import User
from autodev.app.github.repository import Repository
from autodev.app.tasks.states import State
from autodev.app.tasks.task import AuditEvent, Outcome, Subject
from autodev.handlers import request
from autodev.handlers.config.file import ConfigError
from autodev.handlers.config.model import Effective
from autodev.handlers.destinations.base import Halt
from autodev.handlers.goals import admission, standing, words
from autodev.handlers.goals.board import PROPOSED, Board, Goal, Piece, Scored, Verdict, board_of, edit
from autodev.handlers.goals.settings import GoalSettings
from autodev.handlers.governance.money import Cap
from autodev.handlers.governance.record import record_of
from autodev.handlers.roles.common import announce, base_checkout, tracker
from autodev.handlers.roles.memory import QA, RESEARCH
from autodev.handlers.starting import Order, config_of, repo_of
from autodev.handlers.steps.agent import assignment, consult
from autodev.handlers.steps.run import Run, step
from autodev.handlers.work import RESOLVE, Work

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
async def direct(run: Run) -> Outcome:
    repo = repo_of(run.service, run.task.subject)
    try:
        agenda = await _decide(run, repo)
        await edit(run.service, repo.ref, lambda board: _enter(board, agenda, run.work.base))
        begun = [await _begin(run, repo, agenda, scored) for scored in agenda.admitted]
    except OverBudget:  # Nobody asked for this cycle, so nobody is asked to raise the cap.
        return await _give_up(run, repo, words.OVER_BUDGET)
    except Halt as halt:  # A failed task would keep its checkout for days.
        return await _give_up(run, repo, halt.reason)
    except ConfigError as error:
        return await _give_up(run, repo, words.bad_config(error))
    await standing.report(run.service, repo)
    return run.go(State.COMPLETED, words.ended(sum(begun)))


async def _give_up(run: Run, repo: Repository, why: str) -> Outcome:
    await edit(run.service, repo.ref, lambda board: setattr(board, "note", run.service.redact(why)))
    await standing.report(run.service, repo)
    return run.go(State.CANCELLED, why)


async def _decide(run: Run, repo: Repository) -> Agenda:
    service, board = run.service, await board_of(run.service, repo.ref)
    first = board.model_dump(mode="json", include={"goals"})
    agenda = Agenda.model_validate(await run.storage.update("agenda", lambda kept: kept or first))
    if agenda.direction:
        return agenda
    if not agenda.goals:
        raise Halt(State.CANCELLED, words.NO_GOALS)
    checkout, record = await base_checkout(run), await record_of(service, repo.ref)
    # What the director reads reaches the coder, so it is shown no title that just anybody could have written.
    known = await tracker(run, own_issues=not run.work.private)
    ours = {*agenda.goals, *(piece.number for piece in board.pieces)}
    known = replace(known, issues={number: title for number, title in known.issues.items() if number not in ours})
    workers: list[Worker] = ["coder", "researcher"]
    if run.work.config.app and run.work.config.local_tests and run.shop.sandbox.executes:
        workers.append("qa")
    brief = director_brief(
        await assignment(run),
        {number: Request(goal.title, goal.body) for number, goal in agenda.goals.items()},
        await checkout.mirror.files(checkout.commit),
        known,
        workers=workers,
        earlier=[words.for_director(piece) for piece in board.pieces[::-1][:MOST_RECALLED]],
        record=record.digest(),
        room=(await standing.room_in(service, board)).places,
    )
    cap = Cap("agent", f"director:{run.task.id}", service.settings_of(GoalSettings).max_director_usd)
    agenda.direction = await consult(run, run.name("direction"), DIRECTOR, brief, checkout, caps=[cap])
    room = await standing.room_in(service, board)
    others = [issue.title for issue in await repo.issues.latest(100) if issue.number not in ours]
    agenda.scored = admission.admit(agenda.direction.proposals, board.pieces, others, record, room)
    ranked = [scored.model_dump(exclude={"proposal": {"body"}}) for scored in agenda.scored]
    run.events.append(AuditEvent("Ranked the proposals", details={"room": vars(room), "ranked": ranked}))
    await run.storage.put("agenda", agenda.model_dump(mode="json"))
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


async def _begin(run: Run, repo: Repository, agenda: Agenda, scored: Scored) -> bool:
    """Safe to repeat. The goal is checked again, since the director may have taken minutes."""
    service, proposal, key = run.service, scored.proposal, admission.key_of(scored.proposal)
    goal, effective = agenda.goals[proposal.goal], await config_of(service, repo)
    if (await board_of(service, repo.ref)).goals.get(goal.number) != goal:
        return False
    if not await standing.still_holds(service, repo, effective.config, goal):
        return False
    await run.save()  # A cycle that has been cancelled or paused meanwhile stops here.
    number = await repo.issues.open_once(key, text.plain(proposal.title), words.issue(scored, goal), [PROPOSED])

    def numbered(board: Board) -> None:
        board.pieces = [p.model_copy(update={"number": number}) if p.key == key else p for p in board.pieces]

    await edit(service, repo.ref, numbered)
    await _start(run, repo, effective, agenda, scored, number)
    await announce(
        run,
        "issue_opened",
        f"{repo.ref.id}/{key}",
        kind="goal",
        title=proposal.title,
        summary=proposal.body,
        number=number,
    )
    return True


async def _start(run: Run, repo: Repository, effective: Effective, agenda: Agenda, scored: Scored, number: int) -> None:
    """In the name of the goal's writer, and with the director's text, whatever the issue says now."""
    service, work, proposal = run.service, run.work, scored.proposal
    issue, subject, by = await repo.issues.get(number), Subject.issue(repo.ref, number), agenda.goals[proposal.goal].by
    if issue is None or issue.state == "closed":
        return
    # One outsider's goal may have shaped any proposal of the cycle.
    author = User() if any(goal.outsider for goal in agenda.goals.values()) else User(login=by)
    seen = issue.model_copy(update={"title": proposal.title, "body": text.block(proposal.body), "user": author})
    cause = repo.ref.link("proposed", number)
    if proposal.worker == "qa":  # With its commits known, it looks for no pull request.
        commits = {"trusted": work.trusted, "base": work.base, "head": work.base, "base_branch": work.base_branch}
        survey = Work(asked=request.as_asked(seen), config=effective.config, private=work.private).model_copy(
            update=commits
        )
        await service.tasks.start(QA, subject, survey.model_dump(mode="json"), by=by, cause=cause)
    else:
        order = Order(Call(service, by, subject, "", cause, seen, work.private), effective)
        await order.start(RESOLVE if proposal.worker == "coder" else RESEARCH)
