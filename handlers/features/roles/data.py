"""What these roles store in a task."""

from typing import Literal

from pydantic import BaseModel

from autodev.agents.evidence.reproduction import RUNS
from autodev.agents.roles.challenger import Claim
from autodev.agents.roles.issue_writer import Draft
from autodev.agents.roles.qa import Scenario
from autodev.agents.roles.researcher import Research
from autodev.agents.roles.triager import Assessment
from autodev.handlers.task.data import FeatureData

RESEARCH, CHALLENGE, QA, TRIAGE, ISSUE = "research", "challenge", "qa", "triage", "issue"

Examiner = Literal["challenge", "qa"]


class ResearchReport(BaseModel):
    research: Research
    key: str
    commit: str
    at: float
    # A hash of the request's text.
    about: str


class Fault(BaseModel):
    """A test that was seen to fail."""

    claim: Claim | Scenario
    test: str
    # The same for the same fault, whichever task finds it.
    key: str
    observed: str
    failures: int
    predates_change: bool = False
    console: list[str] = []
    # The name of a PNG among the blobs of the examination's task.
    screenshot: str | None = None
    # The later commit on which it no longer failed.
    gone_in: str = ""
    issue: int | None = None
    unfiled: Literal["", "limit", "refused"] = ""

    @property
    def is_from_change(self) -> bool:
        return self.failures == RUNS and not self.predates_change

    def is_withheld(self, *, private: bool) -> bool:
        """Whether to keep it off a public page: it is a security hole that may be in released code."""
        return self.claim.security and not (private or self.is_from_change)


class Examination(BaseModel):
    """One run of an examiner, which is the challenger or browser QA, and what has become of its faults since."""

    examiner: Examiner
    task: str
    key: str
    at: float
    commit: str
    # The last commit on which the faults' tests were run.
    checked: str
    commanded: bool = False
    # False for a look at a branch as it stands, which a goal can lead to.
    of_change: bool = True
    # Why it came to nothing, if so. The first line is the cause, and the rest is output.
    not_run: str = ""
    tried: str = ""
    faults: list[Fault] = []
    passed: int = 0
    # Why each of the other tests does not count.
    dismissed: list[str] = []
    # The last commit whose faults were given to the coder.
    sent: str = ""
    # Its faults have been filed and announced.
    settled: bool = False

    @property
    def open_faults(self) -> list[Fault]:
        """The change's own faults that still reproduce."""
        return [fault for fault in self.faults if fault.is_from_change and not fault.gone_in]


class TriageResult(BaseModel):
    assessment: Assessment
    # What would stop AutoDev from taking the issue, by the repository's rules.
    obstacles: list[str]


class RolesData(FeatureData):
    key = "roles"

    # Only one that this task made.
    report: ResearchReport | None = None
    examinations: dict[Examiner, Examination] = {}
    # How often faults have gone back to the coder.
    rounds: int = 0
    triaged: TriageResult | None = None
    draft: Draft | None = None
    opened: int | None = None
