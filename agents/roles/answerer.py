"""The answerer explains a repository to somebody who has a question about it."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from autodev.agents.loop.role import Assignment, Brief, Role
from autodev.agents.prompts import render
from autodev.agents.tools import READING
from autodev.agents.tools.reading import listing


class Source(BaseModel):
    path: str = Field(max_length=300)
    line: int = Field(ge=1, le=10_000_000)

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Answer(BaseModel):
    answer: str = Field(min_length=1, max_length=3000)
    sources: list[Source] = Field([], max_length=6, description="The places that show it, the best first")


ANSWERER = Role("answerer", "answerer.md", READING, Answer)


def answerer_brief(assignment: Assignment, question: str, files: Sequence[str]) -> Brief[Answer]:
    def check(answer: Answer) -> str | None:
        missing = [source.path for source in answer.sources if source.path not in files]
        return f"There is no file {missing[0]}. Cite only what you have read." if missing else None

    text = render("answerer_brief.md", request=assignment.request, question=question, listing=listing(files, limit=80))
    return Brief(assignment, text, check=check)
