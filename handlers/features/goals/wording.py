"""The report on a goal, and the issues that are opened for it."""

from autodev.app.core.errors import ConfigError
from autodev.app.github import text
from autodev.handlers.features.goals.data import LABEL, MAX_GOALS, Backlog, Goal, PieceOfWork, ScoredProposal
from autodev.handlers.views.markdown import counted, joined, titled

LISTED = 30

PILED_UP = "I propose nothing new while so much earlier work is open. Merging or closing some of its issues makes room."
TURNED_OFF = "I propose nothing for now, because the operator allows no proposals."
NO_MONEY = "I propose nothing for now, because too little is left of the budgets to start anything."
UNCHANGED = "I propose nothing for now, because nothing has changed since I last found nothing to do."
NO_COMMIT = "I propose nothing for now, because the base branch has no commit."
OVER_BUDGET = "The director reached a spending cap, so nothing was proposed."
NO_GOALS = "No goal is left."
TOO_MANY = f"This repository has {MAX_GOALS} goals, which is the limit. Close one, and add the label here again."
NEEDS_WRITE = "Only somebody with write access can set a goal. They must take the label off and add it again."
RELABELLED = "The label was added anew by somebody who may not direct AutoDev."

WORKERS = {"coder": "the coder", "researcher": "the researcher", "qa": "browser QA"}
RESULTS = {"open": "open", "taken": "done", "failed": "failed", "declined": "turned down"}
REFUSALS = {
    "weak": "not worth its cost and risk",
    "room": "no room in this cycle",
    "budget": "beyond what is left of the budgets",
}


def bad_config(error: ConfigError) -> str:
    return f"I propose nothing for now, because the configuration is wrong: {error.details}"


def may_not_direct(person: str) -> str:
    return f"{person}, who set it, may no longer direct AutoDev here."


def ended(admitted: int) -> str:
    return f"{counted(admitted, 'piece')} of work admitted."


def _stopped(why: str) -> str:
    return (
        f"**AutoDev no longer works towards this goal.** {text.line(why)}\n\n"
        f"Work that was begun goes on in its own issues. A writer can set the goal anew by adding `{LABEL}` again."
    )


def scores(scored: ScoredProposal) -> str:
    def one(name: str) -> str:
        given, corrected = getattr(scored.proposal, name), getattr(scored, name)
        return f"{name} {corrected:g}" + (f" (the director said {given})" if corrected != given else "")

    return ", ".join(map(one, ("impact", "cost", "risk")))


def issue(scored: ScoredProposal, goal: Goal) -> str:
    return joined(
        text.block(scored.proposal.body),
        f"_Proposed by AutoDev's director for {WORKERS[scored.proposal.worker]}, towards the goal #{goal.number} that "
        f"{text.code(goal.by)} set: {scores(scored)}. To turn it down, close it as not planned._",
    )


def report(backlog: Backlog, number: int, hours: float) -> str:
    if (goal := backlog.goals.get(number)) is None:
        return joined(_stopped(backlog.ended[number]), _work(backlog, number))
    verdict = backlog.verdicts.get(goal.number)
    left_out = verdict.left_out if verdict else []
    considered = [f"{text.line(s.proposal.title)}: {REFUSALS[s.refused]}" for s in left_out if s.refused in REFUSALS]
    if repeats := sum(scored.refused == "repeat" for scored in left_out):
        considered.append(f"{counted(repeats, 'repetition')} of earlier work")
    return joined(
        f"**AutoDev works towards this goal** for {text.code(goal.by)}, and looks at it every {hours:g} hours. "
        "It goes by the text as it stood when the label was added. Removing the label stops it.",
        text.block(backlog.note),
        f"**Where it stands,** as the director last saw it\n\n{text.block(verdict.standing)}" if verdict else None,
        _work(backlog, goal.number),
        titled("Considered, and not taken up", considered),
    )


def _work(backlog: Backlog, goal: int) -> str:
    pieces = [piece for piece in backlog.pieces if piece.goal == goal and piece.number][-LISTED:]
    return titled("Work", [f"#{p.number} ({WORKERS[p.worker]}; {p.scores}): {RESULTS[p.result]}" for p in pieces])


def for_director(piece: PieceOfWork) -> str:
    line = f"Goal {piece.goal}, {piece.worker}: {piece.title} [{', '.join(piece.paths)}]: {RESULTS[piece.result]}."
    return f"{line} {piece.note}".strip()
