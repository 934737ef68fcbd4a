"""Which of the director's proposals become work. Pure."""

import hashlib
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from autodev.agents.roles.director import Proposal, Worker
from autodev.handlers.features.goals.board import Piece, Scored
from autodev.handlers.task.history import RECENT, History
from autodev.handlers.task.policy import COST_STEPS

MOST_A_CYCLE = 3
# The share of two titles' words that they must have in common to be the same work; less if their files are the same.
ALIKE, ALIKE_ON_SAME_FILES = 0.8, 0.5
_FILLER = frozenset({"a", "an", "and", "are", "by", "for", "in", "is", "it", "of", "on", "the", "to", "with"})


@dataclass(frozen=True)
class Room:
    places: int
    usd: float
    # A task's budget.
    task_usd: float


def places(pieces: Sequence[Piece], most_open: int) -> int:
    return max(min(MOST_A_CYCLE, most_open - sum(not piece.closed for piece in pieces)), 0)


def price(worker: Worker, size: str, record: History, task_usd: float) -> float:
    """Twice the usual cost, which half of all tasks pass. With no history to go by, the whole budget."""
    estimate = record.estimate(size) if worker == "coder" else None
    return task_usd if estimate is None else min(2 * estimate, task_usd)


def trust(pieces: Sequence[Piece], worker: Worker) -> float:
    """From 0 to 1: how much of this worker's latest work people took. One good and one bad result are assumed."""
    results = [piece.result for piece in pieces if piece.worker == worker and piece.result != "open"][-RECENT:]
    return (results.count("taken") + 1) / (len(results) + 2)


def adjusted(proposal: Proposal, pieces: Sequence[Piece], record: History, task_usd: float) -> Scored:
    cost, risk = float(proposal.cost), float(proposal.risk)
    if proposal.worker == "coder":
        if (estimate := record.estimate(proposal.size)) is not None:
            cost = (cost + 1 + sum(estimate / task_usd > step for step in COST_STEPS)) / 2
        failed_here = any(piece.result == "failed" and set(piece.paths) & set(proposal.paths) for piece in pieces)
        risk = min(risk + (record.stability == "unstable") + failed_here, 5)
    impact = round(min(proposal.impact * (0.5 + trust(pieces, proposal.worker)), 5), 1)
    usd = price(proposal.worker, proposal.size, record, task_usd)
    return Scored(proposal=proposal, impact=impact, cost=cost, risk=risk, usd=usd)


def admit(
    proposals: Sequence[Proposal], pieces: Sequence[Piece], others: Collection[str], record: History, room: Room
) -> list[Scored]:
    """All of them, the best first, each admitted or with why not. `others` are the titles of people's open issues."""
    ranked = sorted((adjusted(each, pieces, record, room.task_usd) for each in proposals), key=lambda s: -s.priority)
    taken: list[Scored] = []
    for scored in ranked:
        proposal = scored.proposal
        known: list[Piece | Proposal] = [*pieces, *(each.proposal for each in taken)]
        if any(repeats(proposal, old) for old in known) or any(_overlap(proposal.title, t) >= ALIKE for t in others):
            scored.refused = "repeat"
        elif scored.priority <= 0:
            scored.refused = "weak"
        elif len(taken) >= min(room.places, MOST_A_CYCLE):
            scored.refused = "room"
        elif scored.usd + sum(each.usd for each in taken) > room.usd:
            scored.refused = "budget"
        else:
            taken.append(scored)
    return ranked


def repeats(proposal: Proposal, old: Piece | Proposal) -> bool:
    """Only for one worker: coding what was researched is the next step, under whatever title."""
    least = ALIKE_ON_SAME_FILES if set(proposal.paths) == set(old.paths) else ALIKE
    return proposal.worker == old.worker and _overlap(proposal.title, old.title) >= least


def key_of(proposal: Proposal) -> str:
    """Marks its issue, which is so found again even by a database that was restored from before it."""
    return f"goal:{proposal.worker}:{hashlib.sha256(ascii(sorted(_words(proposal.title))).encode()).hexdigest()[:20]}"


def _words(title: str) -> set[str]:
    folded = unicodedata.normalize("NFKC", title).casefold()
    words = set(re.findall(r"[^\W_]+", folded)) - _FILLER
    return {re.sub(r"(?<=\w{3})(ing|ed|e|s)+$", "", word) for word in words} or {folded.strip()}


def _overlap(one: str, other: str) -> float:
    first, second = _words(one), _words(other)
    return len(first & second) / len(first | second)
