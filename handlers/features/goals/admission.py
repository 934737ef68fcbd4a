"""Pure decisions on which of the director's proposals become work."""

import hashlib
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from autodev.agents.roles.director import Proposal, Worker
from autodev.handlers.features.goals.data import PieceOfWork, ScoredProposal
from autodev.handlers.task.history import RECENT, History
from autodev.handlers.task.policy import COST_STEPS

MAX_PER_CYCLE = 3
# The share of two titles' words that they must have in common to be the same work; less if their files are the same.
ALIKE, ALIKE_ON_SAME_FILES = 0.8, 0.5
_FILLER = frozenset({"a", "an", "and", "are", "by", "for", "in", "is", "it", "of", "on", "the", "to", "with"})


@dataclass(frozen=True)
class Capacity:
    """How many more pieces of work may start, and what they may cost together."""

    places: int
    usd: float
    # A task's budget.
    task_usd: float


def places(pieces: Sequence[PieceOfWork], most_open: int) -> int:
    return max(min(MAX_PER_CYCLE, most_open - sum(not piece.closed for piece in pieces)), 0)


def expected_cost(worker: Worker, size: str, record: History, task_usd: float) -> float:
    """The money to set aside: twice the median cost, or with no history the whole budget of a task."""
    estimate = record.estimate(size) if worker == "coder" else None
    return task_usd if estimate is None else min(2 * estimate, task_usd)


def acceptance_rate(pieces: Sequence[PieceOfWork], worker: Worker) -> float:
    """The share of this worker's latest work that people took. One good and one bad result are assumed."""
    results = [piece.result for piece in pieces if piece.worker == worker and piece.result != "open"][-RECENT:]
    return (results.count("taken") + 1) / (len(results) + 2)


def score(proposal: Proposal, pieces: Sequence[PieceOfWork], record: History, task_usd: float) -> ScoredProposal:
    """Correct the director's scores by what the repository's history shows."""
    cost, risk = float(proposal.cost), float(proposal.risk)
    if proposal.worker == "coder":
        if (estimate := record.estimate(proposal.size)) is not None:
            cost = (cost + 1 + sum(estimate / task_usd > step for step in COST_STEPS)) / 2
        failed_here = any(piece.result == "failed" and set(piece.paths) & set(proposal.paths) for piece in pieces)
        risk = min(risk + (record.stability == "unstable") + failed_here, 5)
    impact = round(min(proposal.impact * (0.5 + acceptance_rate(pieces, proposal.worker)), 5), 1)
    usd = expected_cost(proposal.worker, proposal.size, record, task_usd)
    return ScoredProposal(proposal=proposal, impact=impact, cost=cost, risk=risk, usd=usd)


def admit(
    proposals: Sequence[Proposal],
    pieces: Sequence[PieceOfWork],
    others: Collection[str],
    record: History,
    room: Capacity,
) -> list[ScoredProposal]:
    """Rank the proposals, and mark each that is refused. `others` are the titles of people's open issues."""
    ranked = sorted((score(each, pieces, record, room.task_usd) for each in proposals), key=lambda s: -s.priority)
    taken: list[ScoredProposal] = []
    for scored in ranked:
        proposal = scored.proposal
        known: list[PieceOfWork | Proposal] = [*pieces, *(each.proposal for each in taken)]
        if any(repeats(proposal, old) for old in known) or any(_overlap(proposal.title, t) >= ALIKE for t in others):
            scored.refused = "repeat"
        elif scored.priority <= 0:
            scored.refused = "weak"
        elif len(taken) >= min(room.places, MAX_PER_CYCLE):
            scored.refused = "room"
        elif scored.usd + sum(each.usd for each in taken) > room.usd:
            scored.refused = "budget"
        else:
            taken.append(scored)
    return ranked


def repeats(proposal: Proposal, old: PieceOfWork | Proposal) -> bool:
    """Whether it is the same work for the same worker. Coding what was researched is no repetition."""
    least = ALIKE_ON_SAME_FILES if set(proposal.paths) == set(old.paths) else ALIKE
    return proposal.worker == old.worker and _overlap(proposal.title, old.title) >= least


def issue_key(proposal: Proposal) -> str:
    """The marker of a proposal's issue, by which even a database restored from before it finds the issue."""
    return f"goal:{proposal.worker}:{hashlib.sha256(ascii(sorted(_words(proposal.title))).encode()).hexdigest()[:20]}"


def _words(title: str) -> set[str]:
    folded = unicodedata.normalize("NFKC", title).casefold()
    words = set(re.findall(r"[^\W_]+", folded)) - _FILLER
    return {re.sub(r"(?<=\w{3})(ing|ed|e|s)+$", "", word) for word in words} or {folded.strip()}


def _overlap(one: str, other: str) -> float:
    first, second = _words(one), _words(other)
    return len(first & second) / len(first | second)
