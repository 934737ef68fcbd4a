"""One change on its way to the branch: why it is made, how far it has come, and its evidence."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel

from autodev.agents.evidence import Evidence
from autodev.agents.roles.coder import Amendment, Change, Feedback
from autodev.agents.roles.reproducer import FailingTest
from autodev.agents.roles.setup import Repair
from autodev.handlers.task.policy import Tier


class Purpose(StrEnum):
    CODE = "code"
    FIX = "fix"
    REVISE = "revise"
    MERGE = "merge"
    REVERT = "revert"


class Proof(BaseModel):
    """What the tests and checks showed of a change."""

    evidence: Evidence
    suites: list[str]
    # Why no test was run, if so.
    not_run: str = ""
    # There were tests to run and a sandbox for them, but not their dependencies.
    uninstalled: bool = False
    # The linters and type checkers that ran, and those that the change still makes fail.
    checks: list[str] = []
    failed_checks: list[str] = []


class Regression(BaseModel):
    """The first commit on which a bug's test fails."""

    commit: str
    subject: str
    last_good: str
    # The commits between the two, on which the test cannot be run.
    untested: int = 0
    # The merge that brought it to the branch, if it was made on another.
    merge: str = ""


class ReproducedBug(BaseModel):
    """A test that was seen to fail on `commit` for the reported reason. `patch` names its blob."""

    test: FailingTest
    commit: str
    patch: str
    diff: str
    failure: str
    regression: Regression | None = None
    # How the search for that ended, if there was one.
    search: Literal["", "finished", "timed_out"] = ""
    # The coder was given it, so the change must keep it as it is.
    is_placed: bool = False


class Setup(BaseModel):
    """What happens when a change edits the files that set-up reads, or when set-up fails."""

    policy: Literal["ask", "always", "never"] = "ask"
    # A hash of those files' content.
    approved: str = ""
    # The approved commit that set-up now runs on, in place of the base.
    commit: str | None = None
    # Why the tests do not work on the base, with the cure; and the output that shows it.
    problem: str = ""
    log: str = ""
    # What the set-up role made of a recipe that failed. It has a recipe only if that works.
    repair: Repair | None = None


class BotDiffStats(BaseModel):
    """AutoDev's share of the branch: the diff from `since`, plus its lines from before other people's commits."""

    since: str = ""
    earlier: dict[str, int] = {}

    def closed(self, lines: dict[str, int], *, since: str) -> "BotDiffStats":
        """These stats with `lines` added, counting on from a person's commit."""
        paths = self.earlier | lines
        return BotDiffStats(
            since=since, earlier={path: self.earlier.get(path, 0) + lines.get(path, 0) for path in paths}
        )


class Cursor(BaseModel):
    """A change under way, and the stage that it has reached."""

    purpose: Purpose
    stage: Literal["produce", "verify", "compare", "gate", "deliver"] = "produce"
    # Names its transcript and its patch.
    name: str
    start: str
    merge: str | None = None
    tier: Tier = "standard"
    # Its place in a plan of several steps, from 1.
    step: int | None = None
    feedback: list[Feedback] = []
    # The failures that a fix answers.
    fingerprint: list[str] = []
    objections: list[str] = []
    objected: dict[str, int] = {}
    change: Change | None = None
    proof: Proof | None = None
    # The change's `workflow_edits`, as a patch.
    workflow_patch: str = ""
    # Stored before the branch moves, so that a push whose answer was lost is recognised.
    commit: str | None = None
    # The blob that is about to replace its patch, stored with the new `start` so that the two always fit.
    rebased_patch: str | None = None
    # The files that were left with conflict markers when it was moved onto a new base.
    conflicts: list[str] = []
    # The writer who approved this very diff.
    approved_by: str = ""
    # The guards turned it down for good, so a retry does not offer it again.
    refused: bool = False
    # Its run failed while it was back with the agent, so a new conversation must take it over.
    orphaned: bool = False
    # Its patch began as the test that reproduces the bug.
    has_bug_test: bool = False
    # For a further try: the earlier ones, and what it may cost.
    rivals: list["Candidate"] = []
    max_usd: float | None = None

    @property
    def finished(self) -> bool:
        """Whether the agent has handed the change in, even if it has been sent back since."""
        return self.change is not None and not self.refused

    @property
    def parents(self) -> list[str]:
        return [self.start, *filter(None, [self.merge])]

    @property
    def outlasts_a_push(self) -> bool:
        """Whether it is still wanted after a person's push, which may have made a fix or a merge needless."""
        return self.purpose == Purpose.REVISE and self.stage != "produce" and not self.refused

    def needs_no_agent(self, conflicts: list[str]) -> bool:
        return self.purpose in (Purpose.MERGE, Purpose.REVERT) and not conflicts


class Candidate(BaseModel):
    """A finished try at a change, with the parts of the task's data that go with it."""

    cursor: Cursor
    # Those that it changes outside the tests.
    lines: int
    breaks_rules: bool = False
    amendments: list[Amendment] = []
    set_up_at: str | None = None

    @property
    def proof(self) -> Proof:
        assert self.cursor.proof
        return self.cursor.proof


class Tries(BaseModel):
    """How many tries were finished, and which was kept, from 1. `first` names the blob of the first one's patch."""

    made: int
    kept: int
    first: str


class Commit(BaseModel):
    """A commit that AutoDev made. `patch` names its blob."""

    purpose: Purpose
    id: str
    patch: str
    message: str
    cause: str = ""
    notes: str = ""
    risks: list[str] = []
    # The writer who approved its diff before it was pushed.
    approved_by: str = ""
