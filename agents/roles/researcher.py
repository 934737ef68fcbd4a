"""The researcher weighs the ways of doing something, before anything is planned."""

from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel, Field, model_validator

from autodev.agents.loop.role import AgentInput, Role, TaskDescription, first_message
from autodev.agents.prompts import render
from autodev.agents.tools import READING


class Option(BaseModel):
    name: str = Field(min_length=1, max_length=100)
    approach: str = Field(min_length=1, max_length=2000, description="What would change, and where")
    pros: list[str] = Field(min_length=1, max_length=6)
    cons: list[str] = Field(min_length=1, max_length=6)


class Research(BaseModel):
    facts: list[str] = Field(
        min_length=1, max_length=12, description="What you found that bears on the choice, each with its `path:line`"
    )
    options: list[Option] = Field(min_length=1, max_length=4)
    recommended: str = Field(description="The name of one option")
    reason: str = Field(min_length=1, max_length=2000, description="Why that one, and what would change your mind")
    risks: list[str] = Field([], max_length=8, description="Of the recommended option")
    unknowns: list[str] = Field([], max_length=8, description="What matters and the repository cannot tell you")

    @model_validator(mode="after")
    def _recommend_an_option(self) -> Self:
        if self.recommended not in (names := [option.name for option in self.options]):
            raise ValueError(f"`recommended` must be one of {names}")
        return self

    def as_text(self) -> str:
        """For another agent to read."""
        return render("research_report.md", research=self)


RESEARCHER = Role("researcher", READING, Research, effort="high")


def researcher_input(task: TaskDescription, files: Sequence[str], *, question: str = "") -> AgentInput[Research]:
    return first_message(task, "researcher_input.md", question=question, files=files)
