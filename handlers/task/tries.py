"""Several tries at a change: when another is made, and which is kept. No model has a say."""

from collections.abc import Sequence

from autodev.agents.evidence import Evidence, Verdict
from autodev.handlers.task.change import Candidate
from autodev.handlers.task.data import TaskData

# Shares of the task's budget. Past the first no try is begun, and beyond the second money is kept for CI and review.
BEGIN_WITHIN, END_WITHIN = 0.5, 0.8

_BEST_FIRST = (
    Verdict.PROVEN,
    Verdict.TESTED,
    Verdict.BEHAVIOUR_CHANGED,
    Verdict.UNPROVEN,
    Verdict.NOT_RUN,
    Verdict.WEAKENED,
    Verdict.TESTS_FAIL,
)


def wants_another(data: TaskData, made: Sequence[Evidence]) -> bool:
    """Whether one more try is wanted after these. Where no test ran, nothing could tell the tries apart."""
    assert data.plan
    if not any(evidence.ran for evidence in made):
        return False
    if len(made) < data.config.tries:
        return True
    return len(made) < data.config.max_tries and all(_falls_short(data, evidence) for evidence in made)


def _falls_short(data: TaskData, evidence: Evidence) -> bool:
    """Proof is demanded only of a bug that a test has shown. A fix may well change what an old test expects."""
    assert data.plan
    if data.bug:
        return not (evidence.proven or (evidence.verdict == Verdict.BEHAVIOUR_CHANGED and evidence.fixed))
    return data.plan.kind in ("bug", "feature") and evidence.verdict == Verdict.TESTS_FAIL


def allowance(spent: float, budget: float) -> float:
    """What another try may cost: 0 if there is no room for one."""
    return END_WITHIN * budget - spent if spent <= BEGIN_WITHIN * budget else 0


def finalists(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Those with the best verdict, among those that the guards let through."""

    def rank(candidate: Candidate) -> tuple[bool, int]:
        return candidate.breaks_rules, _BEST_FIRST.index(candidate.proof.evidence.verdict)

    return [candidate for candidate in candidates if rank(candidate) == min(map(rank, candidates))]


def best(candidates: Sequence[Candidate], misses: Sequence[int]) -> Candidate:
    """The smallest of those that fail the fewest of the others' tests, and of the checks. Of equals, the earliest."""
    ranks = [(miss, len(each.proof.failed_checks), each.lines) for each, miss in zip(candidates, misses, strict=True)]
    return candidates[ranks.index(min(ranks))]
