"""The coder carries out a plan, or revises its work after feedback."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from pydantic import BaseModel, ConfigDict, Field, field_validator

from autodev.agents.loop.role import AgentInput, RequestComment, Role, TaskDescription, first_message
from autodev.agents.roles.planner import Plan
from autodev.agents.roles.reviewer import Finding
from autodev.agents.roles.workflow_edits import WorkflowEdit, as_patch
from autodev.agents.tools import READING, WRITING, ToolError, editing
from autodev.agents.workspace import Checkout

COMMIT_TYPES = "feat|fix|docs|refactor|perf|test|style|build|ci|chore|revert"
CONVENTIONAL = re.compile(rf"({COMMIT_TYPES})(\([^()\n]+\))?!?: \S")
MAX_SUBJECT = 100
WHOLE_FILE_CHARS = 6_000
TOTAL_CHARS = 24_000
AROUND = 25
LARGEST_FILE = 2**21


@dataclass(frozen=True)
class Feedback:
    """One thing that a person asked for."""

    id: str
    text: str
    path: str | None = None
    line: int | None = None
    author: str = ""
    # Its author cannot write to the repository.
    untrusted: bool = False
    # The rest is for a thread on a range of lines. If `outdated`, the lines are not those of the file as it is now.
    start_line: int | None = None
    outdated: bool = False
    hunk: str = ""
    earlier: tuple[RequestComment, ...] = ()


class Amendment(BaseModel):
    path: str = Field(min_length=1)
    reason: str = Field(min_length=1)


class FeedbackReply(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    text: str = Field(min_length=1)
    mended: bool = Field(False, description="True if your change does all that it asks. Its thread is then resolved")
    lesson: str = Field(
        "",
        description="Rarely: a sentence of this feedback, copied exactly, that states a rule for all future work in "
        "this repository, makes sense by itself, and is not in your instructions. It is offered for AGENTS.md",
    )


class TemplateAnswer(BaseModel):
    heading: str
    text: str


class Change(BaseModel):
    message: str = Field(description="The commit message: a subject line, then a blank line and why")
    cause: str = Field("", description="Opens the pull request: why the bug happened, or the need, in two sentences")
    notes: str = Field("", description="Follows `cause`, and does not repeat it: what changed, and what was not tested")
    risks: list[str] = Field([], description="What could break for users, if the plan does not say so. Often empty")
    amendments: list[Amendment] = Field([], description="Each file that you changed and the plan does not list")
    replies: list[FeedbackReply] = Field([], description="One answer to each piece of a person's feedback, by its id")
    template: list[TemplateAnswer] = Field([], description="Only if you were shown a pull request template")
    workflow_edits: list[WorkflowEdit] = Field([], max_length=10, description="Only if a blocked workflow must change")

    @field_validator("message")
    @classmethod
    def _shape_for_git(cls, message: str) -> str:
        subject, _, body = message.replace("\r\n", "\n").replace("\0", "").strip().partition("\n")
        if not 0 < len(subject) <= MAX_SUBJECT:
            raise ValueError(f"the first line must have 1 to {MAX_SUBJECT} characters")
        return f"{subject.strip()}\n\n{body.strip()}".strip()


CODER = Role("coder", READING + WRITING, Change, edits_code=True)


def coder_input(
    task: TaskDescription,
    plan: Plan,
    *,
    findings: Sequence[Finding] = (),
    feedback: Sequence[Feedback] = (),
    earlier: Sequence[str] = (),
    diff: str = "",
    sources: Mapping[str, str] | None = None,
    step: int | None = None,
    template: str = "",
    bug: str = "",
) -> AgentInput[Change]:
    """Ask for the change. `earlier` describes each past round. `template` is the repository's, for pull requests."""
    facts = {"plan": plan, "step": step, "diff": diff, "sources": sources or {}, "template": template, "bug": bug}
    said = {"findings": findings, "feedback": feedback, "earlier": earlier}
    return first_message(task, "coder_input.md", lambda change: check_change(change, feedback), **facts, **said)


def check_change(change: Change, feedback: Sequence[Feedback] = ()) -> str | None:
    if not CONVENTIONAL.match(change.message):
        return f"`message` must begin `type: subject` or `type(scope): subject`, where type is {COMMIT_TYPES}."
    asked = sorted(str(piece.id) for piece in feedback)
    if sorted(reply.id for reply in change.replies) != asked:
        return f"`replies` must answer each of these ids once, and no other: {asked}"
    return None


def with_edits_checked(given: AgentInput[Change], checkout: Checkout) -> AgentInput[Change]:
    """The same input, which also refuses a change whose `workflow_edits` do not fit their files."""

    def check(change: Change) -> str | None:
        try:
            as_patch(change.workflow_edits, checkout)
        except ToolError as error:
            return str(error)
        return given.check(change) if given.check else None

    return replace(given, check=check)


async def planned_sources(plan: Plan, read: Callable[[str, int], Awaitable[bytes | None]]) -> dict[str, str]:
    """Numbered lines by path: a small file whole, and of a large one what lies around the lines that the plan cites."""
    prose = " ".join([plan.summary, *(f"{step.title} {step.detail}" for step in plan.steps)])
    sources: dict[str, str] = {}
    for path in plan.files[:20]:
        content = await read(path, LARGEST_FILE)
        if not content or b"\0" in content:
            continue
        lines = editing.split_lines(editing.decode(content))
        cited = re.findall(rf"{re.escape(path.rpartition('/')[2])}:(\d{{1,7}})", prose)
        ranges = [(0, len(lines))] if len(content) <= WHOLE_FILE_CHARS else _around(sorted(map(int, cited)))
        text = "\n…\n".join(editing.numbered(lines[start:end], start + 1, width=300) for start, end in ranges)
        if text and len(text) + sum(map(len, sources.values())) <= TOTAL_CHARS:
            sources[path] = text
    return sources


def _around(numbers: list[int]) -> list[tuple[int, int]]:
    ranges: list[tuple[int, int]] = []
    for number in numbers:
        start = max(number - AROUND, 0)
        if ranges and start <= ranges[-1][1]:
            start = ranges.pop()[0]
        ranges.append((start, number + AROUND))
    return ranges
