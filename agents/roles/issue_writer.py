"""The writer turns a rough request into an issue that somebody who was not there can act on."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from autodev.agents.loop.role import AgentInput, Role, TaskDescription, first_message
from autodev.agents.roles.repository_facts import RepositoryFacts
from autodev.agents.tools import READING


class Draft(BaseModel):
    title: str = Field(pattern=r"\S", max_length=120, description="The symptom or the outcome, not the remedy")
    kind: Literal["bug", "feature", "docs", "refactor", "chore"]
    problem: str = Field(min_length=1, max_length=4000, description="What is wrong or wanted, and who it matters to")
    steps: list[str] = Field([], max_length=12, description="For a bug: how to see it, if that is known")
    expected: str = Field("", max_length=1000, description="For a bug")
    observed: str = Field("", max_length=2000, description="For a bug")
    done: list[str] = Field(min_length=1, max_length=10, description="Statements that can be checked")
    pointers: list[str] = Field([], max_length=8, description="`path:line`, and what is there")
    questions: list[str] = Field([], max_length=5, description="What the request leaves open")
    labels: list[str] = Field([], max_length=4)
    related: list[int] = Field([], max_length=5, description="Open issues that overlap with this one")

    @model_validator(mode="after")
    def _a_bug_has_both_sides(self) -> Self:
        if self.kind == "bug" and not (self.expected and self.observed):
            raise ValueError("a bug needs `expected` and `observed`")
        return self


WRITER = Role("writer", READING, Draft, effort="low")


def writer_input(
    task: TaskDescription, rough: str, files: Sequence[str], repository: RepositoryFacts
) -> AgentInput[Draft]:
    """Ask for a draft. The assignment's request is the thread in which `rough` was said, if there is one."""

    def check(draft: Draft) -> str | None:
        return repository.unknown(labels=draft.labels, issues=draft.related)

    return first_message(task, "writer_input.md", check, rough=rough, repository=repository, files=files)
