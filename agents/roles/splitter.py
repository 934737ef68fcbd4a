"""The splitter cuts a request that is too large into small issues, in the order in which they can be merged."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from autodev.agents.loop.role import AgentInput, Role, TaskDescription, first_message
from autodev.agents.tools import READING


class ProposedPart(BaseModel):
    title: str = Field(min_length=1, max_length=120)
    body: str = Field(min_length=1, max_length=2000, description="What is wanted, where, and how to tell it is done")
    size: Literal["XS", "S"]
    after: list[int] = Field([], description="The earlier parts that must be merged first, by position from 1")


class Split(BaseModel):
    parts: list[ProposedPart] = Field(min_length=2, max_length=10)

    @model_validator(mode="after")
    def _in_dependency_order(self) -> Self:
        for position, part in enumerate(self.parts, 1):
            part.after = sorted(set(part.after))
            if not all(1 <= earlier < position for earlier in part.after):
                raise ValueError(f"part {position} may come only after parts that are listed before it")
        return self


SPLITTER = Role("splitter", READING, Split)


def splitter_input(task: TaskDescription, files: Sequence[str]) -> AgentInput[Split]:
    return first_message(task, "splitter_input.md", files=files)
