"""A role that people run with a command of its own, and whose result is the reply. `answerer.py` is an example."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pydantic import BaseModel, Field

from autodev.agents.loop.role import AgentInput, Result, Role, TaskDescription, first_message
from autodev.agents.roles.coder import Feedback


class Source(BaseModel):
    path: str = Field(max_length=300)
    line: int = Field(ge=1, le=10_000_000)

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Reply(BaseModel):
    """A result as people read it. `answer` is Markdown and is treated as a model's text. Sources become links."""

    answer: str
    sources: list[Source] = []


@dataclass(frozen=True, kw_only=True)
class CommandRole(Role[Result]):
    """Any writer may run it. It works on the default branch, and whatever it changes there is thrown away.
    On an open pull request, one that only reads works on that instead.

    Its first message is `prompts/command_input.md`, which calls the command's text "the question".
    """

    # What follows `/autodev`, as in "ask QUESTION". An argument in brackets may be left out.
    usage: str
    help: str
    show: Callable[[Result], Reply]

    @property
    def command(self) -> str:
        return self.usage.partition(" ")[0]

    @property
    def needs_text(self) -> bool:
        return " " in self.usage and "[" not in self.usage

    def agent_input(
        self, task: TaskDescription, question: str, files: Sequence[str], diff: str = "", thread: Feedback | None = None
    ) -> AgentInput[Result]:
        """`diff` is that of the pull request in the checkout, and `thread` the one in which the question was asked."""

        def check(result: Result) -> str | None:
            missing = [source.path for source in self.show(result).sources if source.path not in files]
            return f"There is no file {missing[0]}. Cite only what you have read." if missing else None

        return first_message(task, "command_input.md", check, question=question, files=files, diff=diff, thread=thread)
