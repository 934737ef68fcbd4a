"""What a task stores of its dealings with people: its pauses, their messages, and what they approved."""

from typing import Literal

from pydantic import BaseModel

from autodev.agents.roles.coder import Feedback
from autodev.app.core.task import State
from autodev.handlers.task.budget import Cap
from autodev.handlers.task.policy import TIERS, PolicyDecision, RiskFacts, Tier, moved_up

PauseKind = Literal[
    "question",
    "public",
    "plan",
    "split",
    "queue",
    "budget",
    "account",
    "dependencies",
    "stranger",
    "diff",
    "ci",
    "failure",
    "weakened",
]
# These come between steps. The others interrupt one, which is then resumed.
BETWEEN_STEPS = ("ci", "failure", "weakened")


class Proposed(BaseModel):
    """One item of a list that is to be approved, in plain text."""

    title: str
    note: str
    body: str


class Pause(BaseModel):
    """What a paused task waits for, and the state in which it then resumes."""

    kind: PauseKind
    number: int
    text: str
    resume: State
    # The failures that a person was asked to look at.
    fingerprint: list[str] = []
    # What `/autodev approve` would accept.
    approvable: list[str] = []
    # Names this one request for approval.
    version: str = ""
    # The diff or the list that is to be approved.
    shown: str = ""
    proposed: list[Proposed] = []
    cap: Cap | None = None
    # The model whose account is spent.
    model: str = ""
    answered: bool = False
    rejected: bool = False
    reminded: bool = False

    def key(self, run: int) -> str:
        """Names the comment that announces it."""
        return f"paused:{run}:{self.number}"


class Ruling(BaseModel):
    """A person's approval or rejection of one version of something."""

    about: str
    version: str
    approved: bool
    by: str
    at: float
    reason: str = ""


class InboxMessage(BaseModel):
    """An entry in the task's inbox."""

    kind: Literal["activity", "answer", "request", "bot_review", "retry", "ruling", "budget", "ejected"]
    feedback: list[Feedback] = []
    ruling: Ruling | None = None
    # The commit that the merge queue dropped.
    head: str = ""
    # Set if the person dictated a change, rather than reviewed one.
    dictated_by: str = ""
    # They asked for a fix without saying of what, so red CI is meant too, whoever is to blame.
    forces_fix: bool = False
    # Who replied, and the version of the pause that they saw: empty if they saw none, and None if that is not known.
    by: str = ""
    version: str | None = None
    # The budget that they granted.
    usd: float = 0

    def is_for(self, pause: Pause | None) -> bool:
        return pause is None or self.version in (None, pause.version)


class Governance(BaseModel):
    """What the policy decided of the work, and what people have approved of it."""

    researching: bool = False

    planned: PolicyDecision | None = None
    real: PolicyDecision | None = None
    # The facts of the last plan or diff that was let through.
    cleared: RiskFacts | None = None
    # Hashes of the approved plan, diffs and split.
    approved: list[str] = []
    # What CI could reach when a writer last approved all that the branch holds; empty once any of it is unread.
    read_under: list[str] = []
    # The diff that waits does so only for what CI can reach, which a push to the default branch can change.
    held_for_ci: bool = False
    # An approval has lifted the size limits to the operator's ceilings.
    raised: bool = False
    # Keys of the weakened tests that a writer has accepted.
    accepted_weakenings: list[str] = []
    # The version of each request for approval, by the key of its comment.
    asked: dict[str, str] = {}
    rulings: list[Ruling] = []

    # For the repository's history.
    fixes: list[str] = []
    requests: list[str] = []

    @property
    def decision(self) -> PolicyDecision | None:
        return self.real or self.planned

    def tier(self, failures: int) -> Tier:
        """The model tier: the higher of the plan's and the diff's, and one more for each failure."""
        tiers = [decision.tier for decision in (self.planned, self.real) if decision]
        return moved_up(max(tiers, key=TIERS.index) if tiers else "standard", failures)

    @property
    def challenge(self) -> bool:
        return any(decision.challenge for decision in (self.planned, self.real) if decision)
