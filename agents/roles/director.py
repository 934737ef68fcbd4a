"""The director reads a repository's goals and what has been tried, and proposes the next small pieces of work."""

from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import BaseModel, Field

from autodev.agents.loop.role import AgentInput, RequestContent, Role, TaskDescription, first_message
from autodev.agents.roles.repository_facts import RepositoryFacts
from autodev.agents.tools import READING

Worker = Literal["coder", "researcher", "qa"]


class Proposal(BaseModel):
    goal: int = Field(description="The number of the goal that it serves most")
    worker: Worker
    title: str = Field(min_length=1, max_length=120, pattern=r"\S")
    body: str = Field(min_length=1, max_length=3000, description="What is wanted, why, where, and when it is done")
    paths: list[str] = Field(min_length=1, max_length=10, description="The existing files that it is about")
    size: Literal["XS", "S", "M"]
    impact: int = Field(ge=1, le=5)
    cost: int = Field(ge=1, le=5)
    risk: int = Field(ge=1, le=5)


class Appraisal(BaseModel):
    goal: int
    standing: str = Field(min_length=1, max_length=1200, description="How near it is, and what you saw that says so")


class Direction(BaseModel):
    appraisals: list[Appraisal] = Field(description="One for each goal")
    proposals: list[Proposal] = Field([], max_length=6)


DIRECTOR = Role("director", READING, Direction, effort="high")


def director_input(
    task: TaskDescription,
    goals: Mapping[int, RequestContent],
    files: Sequence[str],
    repository: RepositoryFacts,
    *,
    workers: Sequence[Worker],
    earlier: Sequence[str],
    record: str,
    room: int,
) -> AgentInput[Direction]:
    """Ask for proposals. `earlier` has a line for each piece of work so far, with what came of it."""

    def check(direction: Direction) -> str | None:
        if sorted(appraisal.goal for appraisal in direction.appraisals) != sorted(goals):
            return f"Give exactly one appraisal for each of the goals {sorted(goals)}."
        for proposal in direction.proposals:
            if proposal.goal not in goals:
                return f"There is no goal {proposal.goal}. There are: {sorted(goals)}."
            if proposal.worker not in workers:
                return f"No {proposal.worker} is available here. There are: {', '.join(workers)}."
            if wrong := sorted(set(proposal.paths) - set(files)):
                return f"These are not files of the repository: {wrong}. Name new files in the body only."
        return None

    facts = {"workers": workers, "earlier": earlier, "record": record, "room": room, "repository": repository}
    return first_message(task, "director_input.md", check, goals=goals, files=files, **facts)
