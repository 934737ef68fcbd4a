"""The settings for goals, and what is stored for a repository: its goals, and all work ever admitted for them."""

from datetime import timedelta
from typing import Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat

from autodev.agents.roles.director import Proposal, Worker
from autodev.app.core.settings import FromEnvironment
from autodev.app.core.task import RepositoryRef

LABEL, PROPOSED = "auto-dev:goal", "autodev:proposed"
DIRECTION = "direction"
MAX_GOALS = 10

WorkResult = Literal["open", "taken", "failed", "declined"]


class Goal(BaseModel):
    """An issue that a writer made a goal, with its text as it was then."""

    number: int
    title: str
    body: str
    by: str
    outsider: bool


class ScoredProposal(BaseModel):
    """A proposal with its scores as code has corrected them."""

    proposal: Proposal
    impact: float
    cost: float
    risk: float
    usd: float
    # Why it was not admitted, if so.
    refused: Literal["", "repeat", "weak", "room", "budget"] = ""

    @property
    def priority(self) -> float:
        return round(2 * self.impact - self.cost - self.risk, 1)


class PieceOfWork(BaseModel):
    """Admitted work. It is stored before its issue is opened."""

    key: str
    goal: int
    worker: Worker
    title: str
    paths: list[str]
    scores: str
    usd: float
    number: int | None = None
    result: WorkResult = "open"
    # Whether its issue is closed. It is then no longer looked at.
    closed: bool = False
    # Why it failed, or what the researcher recommends.
    note: str = ""


class GoalVerdict(BaseModel):
    """What the last cycle made of one goal."""

    standing: str
    left_out: list[ScoredProposal] = []


class Backlog(BaseModel):
    repository: RepositoryRef
    goals: dict[int, Goal] = {}
    # Why each former goal ended.
    ended: dict[int, str] = {}
    pieces: list[PieceOfWork] = []
    verdicts: dict[int, GoalVerdict] = {}
    # When the last cycle began in which the director was started.
    cycle: int | None = None
    # Why the director rests, or came to nothing.
    note: str = ""
    # What the repository looked like when the director last found nothing to do.
    fruitless: str = ""

    def knows(self, number: int) -> bool:
        return number in self.goals or number in self.ended


class GoalSettings(FromEnvironment):
    """Goals."""

    goal_cycle_hours: float = Field(24, ge=1, le=24 * 366, description="Between the director's runs.")
    max_open_proposals: NonNegativeInt = Field(5, description="For each repository. 0 stops all proposals.")
    max_director_usd: PositiveFloat = Field(2, description="The cap on one run of the director.")

    def cycle_at(self, now: float) -> int:
        """When the cycle began that this moment is in. With 24 hours, that is midnight UTC."""
        seconds = self.cycle.total_seconds()
        return int(now // seconds * seconds)

    @property
    def cycle(self) -> timedelta:
        return timedelta(seconds=round(self.goal_cycle_hours * 3600))
