"""What the loop is given: a role, which is a prompt, tools and a result type, and one piece of work for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel

from autodev.agents.models import Effort, Image
from autodev.agents.prompts import render
from autodev.agents.tools import Tool
from autodev.agents.tools.reading import listing

Result = TypeVar("Result", bound=BaseModel)


@dataclass(frozen=True)
class Role(Generic[Result]):
    name: str
    tools: tuple[type[Tool], ...]
    result: type[Result]
    # The system prompt as a Jinja2 template, if it is not `prompts/NAME.md`. The rules for every role are added to it.
    prompt: str = ""
    # Unless the operator sets another.
    effort: Effort = "medium"
    # Whether it writes the patch. Such a role can run on another engine, and its model goes by the plan's tier.
    edits_code: bool = False
    preface: str = ""  # Another engine's own system prompt, which comes before `prompt`.


@dataclass(frozen=True)
class RequestComment:
    author: str
    text: str
    # Its author cannot write to the repository.
    untrusted: bool = False


@dataclass(frozen=True)
class RequestContent:
    title: str
    body: str = ""
    comments: Sequence[RequestComment] = ()
    images: Sequence[Image] = ()
    # Of the issue or pull request, if the request is one.
    number: int | None = None
    author: str = ""
    # The text of each issue or pull request that it refers to.
    linked: Sequence[str] = ()


@dataclass(frozen=True)
class TaskDescription:
    """What every role is told of the task. The guard rules and the sandbox come from the `ToolContext`."""

    request: RequestContent
    repository_instructions: str = ""
    instructions: str = ""
    test_command: str | None = None


@dataclass(frozen=True)
class AgentInput(Generic[Result]):
    """One piece of work for a role. `text` is the first message; `check` faults a valid result that does not fit."""

    task: TaskDescription
    text: str
    logs: Mapping[str, Path] = field(default_factory=dict)
    check: Callable[[Result], str | None] | None = None


def first_message(
    task: TaskDescription, name: str, /, check: Callable[[Result], str | None] | None = None, **facts: object
) -> AgentInput[Result]:
    """The input that a file of `prompts/` makes of the request and these facts. It can call `listing(files)`."""
    text = render(name, request=task.request, listing=partial(listing, limit=80), **facts)
    return AgentInput(task, text, check=check)
