"""Triage takes a first look at a new issue. Anyone may have written it, so the result is only ever a suggestion."""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from autodev.agents.guards import Size
from autodev.agents.loop.role import AgentInput, Role, TaskDescription, first_message
from autodev.agents.roles.repository_facts import RepositoryFacts
from autodev.agents.tools import READING

# GitHub would turn these into links, or into a note on another issue, in the App's name.
_LINK = re.compile(r"://|www\.|#\d|\bgh-\d|\w@\w", re.IGNORECASE)


class Assessment(BaseModel):
    summary: str = Field(min_length=1, max_length=400, description="What is reported or wanted, in a sentence or two")
    labels: list[str] = Field([], max_length=4)
    assignee: str | None = None
    assignee_reason: str = Field("", max_length=200, description="What in the repository points to this person")
    duplicate_of: int | None = Field(None, description="An open issue that is about the same thing")
    nature: Literal["change", "question", "decision", "noise"] = Field(
        description="`change`: it asks for a definite change to this repository. `decision`: people must choose first"
    )
    missing: list[str] = Field([], max_length=3, description="Questions without whose answers work cannot start")
    complexity: Size = "S"
    files: list[str] = Field([], max_length=50, description="For a `change`: the files likely to change, tests too")


TRIAGER = Role("triage", READING, Assessment, effort="low")


def triage_input(task: TaskDescription, files: Sequence[str], repository: RepositoryFacts) -> AgentInput[Assessment]:
    def check(found: Assessment) -> str | None:
        if any(map(_LINK.search, [found.summary, found.assignee_reason, *found.missing])):
            return "Leave links, addresses and issue numbers out of your text."
        return repository.unknown(labels=found.labels, issues=[found.duplicate_of], person=found.assignee)

    return first_message(task, "triage_input.md", check, repository=repository, files=files)
