"""What a task remembers of how it is governed."""

from pydantic import BaseModel

from autodev.handlers.task.policy import Decision, Facts, Tier, moved_up


class Ruling(BaseModel):
    """A person's approval or rejection of one version of something."""

    about: str
    version: str
    approved: bool
    by: str
    at: float
    reason: str = ""


class Part(BaseModel):
    """One issue of a split."""

    title: str
    body: str
    size: str
    # The positions, from 1, of the parts that must be merged first.
    after: list[int] = []
    number: int | None = None
    started: bool = False
    merged: bool = False
    dropped: bool = False


class Governance(BaseModel):
    """What the policy decided of the work, and what people have approved of it."""

    researching: bool = False

    planned: Decision | None = None
    real: Decision | None = None
    # The facts of the last plan or diff that was let through.
    cleared: Facts | None = None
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
    rulings: list[Ruling] = []

    # For the repository's record.
    fixes: list[str] = []
    requests: list[str] = []

    parts: list[Part] = []

    @property
    def decision(self) -> Decision | None:
        return self.real or self.planned

    def tier(self, failures: int) -> Tier:
        """A diff that turns out smaller than its plan does not lower it."""
        tiers = [decision.tier for decision in (self.planned, self.real) if decision] or ["standard"]
        highest: Tier = "strong" if "strong" in tiers else "standard" if "standard" in tiers else "light"
        return moved_up(highest, failures)

    @property
    def challenge(self) -> bool:
        return any(decision.challenge for decision in (self.planned, self.real) if decision)
