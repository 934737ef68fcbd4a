"""What a task remembers of how it is governed."""

from pydantic import BaseModel

from autodev.handlers.task.policy import ApprovalMode, Decision, Facts, Tier, moved_up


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
    mode: ApprovalMode = "risky"
    # The request was written by somebody who cannot write to the repository.
    outsider: bool = False
    # Nobody can be asked, as in `autodev run`: what would wait fails instead.
    unattended: bool = False
    # Whatever the policy says, a person wants to see the next plan, or the next diff.
    show_plan: bool = False
    show_diff: bool = False
    researching: bool = False
    failed_runs: int = 0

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
    rulings: list[Ruling] = []

    # For the repository's record.
    fixes: list[str] = []
    requests: list[str] = []

    parts: list[Part] = []
    # The split that started this task.
    parent: str | None = None

    @property
    def decision(self) -> Decision | None:
        return self.real or self.planned

    def tier(self, failed_fixes: int) -> Tier:
        """A diff that turns out smaller than its plan does not lower it."""
        tiers = [decision.tier for decision in (self.planned, self.real) if decision] or ["standard"]
        highest: Tier = "strong" if "strong" in tiers else "standard" if "standard" in tiers else "light"
        return moved_up(highest, self.failed_runs + failed_fixes)

    @property
    def challenge(self) -> bool:
        return any(decision.challenge for decision in (self.planned, self.real) if decision)
