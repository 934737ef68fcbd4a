"""Scoring a task, and the table that turns its scores into a model tier, research, a challenge and approval."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel

from autodev.agents.guards import COMPLEXITIES
from autodev.agents.languages import every

Profile = Literal["bold", "balanced", "cautious"]
ApprovalMode = Literal["never", "risky", "plan", "diff"]
Stability = Literal["stable", "moderate", "unstable"]
Tier = Literal["light", "standard", "strong"]

TIERS: tuple[Tier, ...] = ("light", "standard", "strong")
CAUTIOUS_PATHS = ("src/", "lib/", "app/", "components/", "utils/", "tests/", "test/", "__tests__/")
DEFAULT_PROTECTED = (
    *("migrations/", "migrate/", "alembic/", "*.sql", "schema.prisma", "*.tf", "*.proto"),
    *every(lambda language: language.dependency_files or language.manifests),
)

# The most changed lines, and the greatest share of the budget, that get the scores 1 to 4.
LINE_STEPS = (30, 300, 800, 1500)
COST_STEPS = (0.1, 0.25, 0.5, 0.8)
NEVER = 6


class Thresholds(NamedTuple):
    """The lowest score at which each measure applies."""

    standard_complexity: int
    strong_complexity: int
    strong_risk: int
    research_complexity: int
    challenge_complexity_or_risk: int
    approval_risk: int
    approval_cost: int


POLICY: dict[Profile, Thresholds] = {
    "bold": Thresholds(3, 4, 5, 4, 5, 5, NEVER),
    "balanced": Thresholds(2, 3, 4, 3, 3, 3, 5),
    "cautious": Thresholds(1, 3, 3, 2, 1, 2, 4),
}


class RiskFacts(BaseModel):
    profile: Profile
    size: str
    files: int
    protected: list[str]
    record: Stability
    budget_usd: float
    # From the repository's history, if it has one.
    estimate_usd: float | None = None
    # These are known only of a real diff.
    lines: int | None = None
    removed_lines: int = 0
    deleted_files: int = 0


class Scores(BaseModel):
    complexity: int
    risk: int
    cost: int
    record: int


class PolicyDecision(BaseModel):
    facts: RiskFacts
    scores: Scores
    tier: Tier
    research: bool
    challenge: bool
    # Which scores call for a person's approval, unless the repository never asks for one.
    risky: list[Literal["risk", "cost"]]


def _graded(amount: float, steps: Sequence[float]) -> int:
    return 1 + sum(amount > step for step in steps)


def score(facts: RiskFacts) -> Scores:
    complexity = max(COMPLEXITIES.index(facts.size) + 1, _graded(facts.lines or 0, LINE_STEPS))
    breadth = (facts.files > 3) + (facts.files > 10)
    deletions = (facts.deleted_files > 0) + (facts.deleted_files > 3 or facts.removed_lines > 200)
    return Scores(
        complexity=complexity,
        risk=min(1 + breadth + 2 * bool(facts.protected) + deletions, 5),
        cost=min(complexity, 3)
        if facts.estimate_usd is None
        else _graded(facts.estimate_usd / facts.budget_usd, COST_STEPS),
        record={"stable": 1, "moderate": 3, "unstable": 5}[facts.record],
    )


def decide(facts: RiskFacts) -> PolicyDecision:
    """Apply the profile's thresholds. An unstable history adds a point of complexity; a good one takes none away."""
    scores, row = score(facts), POLICY[facts.profile]
    complexity = scores.complexity + (facts.record == "unstable")
    strong = complexity >= row.strong_complexity or scores.risk >= row.strong_risk
    light = complexity < row.standard_complexity and scores.risk == 1
    risky = {"risk": scores.risk >= row.approval_risk, "cost": scores.cost >= row.approval_cost}
    return PolicyDecision(
        facts=facts,
        scores=scores,
        tier="strong" if strong else "light" if light else "standard",
        research=complexity >= row.research_complexity,
        challenge=max(complexity, scores.risk) >= row.challenge_complexity_or_risk,
        risky=[name for name, holds in risky.items() if holds],
    )


def moved_up(tier: Tier, failed_attempts: int) -> Tier:
    return TIERS[min(TIERS.index(tier) + failed_attempts, len(TIERS) - 1)]


def escalates(real: PolicyDecision, cleared: RiskFacts | None) -> bool:
    """Whether a diff is risky beyond the plan or diff that was last let through."""
    if "risk" not in real.risky:
        return False
    if cleared is None:
        return True
    return real.scores.risk > score(cleared).risk or not set(real.facts.protected) <= set(cleared.protected)
