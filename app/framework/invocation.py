"""A command as it is registered, and one use of it."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from autodev.app.core.delivery import Delivery
from autodev.app.core.task import Json, Subject, Task
from autodev.app.github.models import Issue, Post, Role
from autodev.app.runtime.events import addressed

# Stands for a login where the operator acts. No GitHub login has a space.
OPERATOR = "the operator"


@dataclass(frozen=True)
class Command:
    usage: str
    role: Role
    # Takes the `Context` and the arguments, and returns the reply.
    run: Callable[[Any, str], Awaitable[str | None]]
    # These two are filled in when the plugin is loaded. The handler is `PLUGIN:FUNCTION`.
    handler: str = ""
    # In a comment it gets a job of its own, so that it cannot hold up `/autodev cancel` by hanging.
    queued: bool = False

    @property
    def name(self) -> str:
        return self.usage.split()[0]

    @property
    def help(self) -> str:
        return " ".join((inspect.getdoc(self.run) or "").split())

    def delivery(self, key: str, payload: Json, arguments: str) -> Delivery:
        """The event that the command's function is given."""
        payload = payload | {"handler": self.handler, "arguments": arguments}
        return addressed(self.handler.partition(":")[0], "command", key, payload)


@dataclass(frozen=True)
class Invocation:
    """Who gave a command and where, whether in a comment, on the dashboard, in chat or anywhere else."""

    delivery: Delivery
    person: str
    subject: Subject
    # The arguments without anything that Markdown hides from a reader. Only these may reach a model.
    words: str
    # Names the comment or the click, so that handling it again has no second effect.
    cause: str
    # Read on first use, since a plugin's command may be tried on a saved payload that lacks most of it.
    issue_json: Json | None
    private: bool
    # Rises from one comment to the next, which tells which command was given later. 0 if it was given
    # anywhere but in a conversation, since the ids of reviews and their comments are counted apart.
    comment_id: int = 0
    # What else the comment says, beside the command and its arguments.
    remark: str = ""
    # The one task that is meant, where the person named a task.
    task: Task | None = None
    # Where it was written, if on GitHub.
    post: Post | None = None
    # The version of the pause that the person had before them, where the way in knows it.
    version: str = ""
    # When it was said, if it is not a comment and may be handled later.
    at: float | None = None

    @functools.cached_property
    def issue(self) -> Issue | None:
        """The issue or pull request, if the subject is one."""
        return Issue.model_validate(self.issue_json) if self.issue_json else None
