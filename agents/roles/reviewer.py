"""The reviewer judges a diff, knowing nothing of how it was made."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Self

from pydantic import BaseModel, Field, model_validator

from autodev.agents.loop.role import AgentInput, Role, TaskDescription, first_message
from autodev.agents.roles.planner import Plan
from autodev.agents.tools import RUNNING


class Verdict(StrEnum):
    APPROVE = "APPROVE"
    REQUEST_CHANGES = "REQUEST_CHANGES"
    NEEDS_DISCUSSION = "NEEDS_DISCUSSION"


class Severity(StrEnum):
    CRITICAL = "critical"
    MAJOR = "major"
    MINOR = "minor"
    SUGGESTION = "suggestion"


class Replacement(BaseModel):
    first_line: int | None = Field(None, ge=1, description="If it replaces more than `line`, at which it ends")
    text: str = Field(max_length=4000, description="The new lines, whole and indented. Empty to delete")


class ShowingTest(BaseModel):
    path: str = Field(min_length=1, max_length=200, description="A new file, named and placed as tests are here")
    content: str = Field(pattern=r"^[^\x00]+$", max_length=4000, description="Asserts what is right, so it fails now")
    command: str = Field(pattern=r"^[^\x00]+$", max_length=300, description="Runs just that test, from the root")


class Finding(BaseModel):
    path: str = Field(min_length=1)
    line: int | None = Field(None, ge=1, description="In the file as it now is. Leave out if about the whole file")
    severity: Severity
    text: str = Field(min_length=1, description="What goes wrong, when, and what would mend it")
    replacement: Replacement | None = Field(None, description="Only if changing these lines alone mends it")
    test: ShowingTest | None = Field(None, description="Only if you are asked for tests")


class Review(BaseModel):
    verdict: Verdict
    summary: str = Field(min_length=1, description="A few sentences for the maintainer who decides whether to merge")
    findings: list[Finding] = []

    @property
    def has_serious_finding(self) -> bool:
        return any(finding.severity in (Severity.CRITICAL, Severity.MAJOR) for finding in self.findings)

    @model_validator(mode="after")
    def _verdict_fits_findings(self) -> Self:
        if self.verdict is Verdict.APPROVE and self.has_serious_finding:
            raise ValueError("APPROVE cannot go with a critical or major finding")
        return self


REVIEWER = Role("reviewer", RUNNING, Review, effort="high")


def reviewer_input(
    task: TaskDescription,
    diff: str,
    *,
    plan: Plan | None = None,
    step: int | None = None,
    notes: str = "",
    tests: str = "",
    earlier: Sequence[Finding] = (),
    only_added: bool = False,
    wants_tests: bool = False,
) -> AgentInput[Review]:
    """Ask for a review. `tests` says what was run and what it showed. `earlier` has the findings already posted."""
    changed = [line.removeprefix("diff --git ") for line in diff.split("\n") if line.startswith("diff --git ")]
    facts: dict[str, object] = {"plan": plan, "step": step, "notes": notes, "tests": tests, "earlier": earlier}
    facts |= {"only_added": only_added, "wants_tests": wants_tests}
    return first_message(task, "reviewer_input.md", None, diff=diff, changed=changed, **facts)
