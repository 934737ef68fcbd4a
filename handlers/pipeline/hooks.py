"""Where a feature joins the pipeline, which imports none of them.

A feature adds a hook to its router: `router.supply(BeforePlan(research))`. Hooks of one type run in the
order of `bot.py`.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from autodev.agents.roles.reviewer import Finding
from autodev.app.core.task import RepositoryRef, Task
from autodev.app.framework.page import Block, TaskPage
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Publication
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.task.data import TaskData

F = TypeVar("F")


@dataclass(frozen=True)
class Hook(Generic[F]):
    run: F


class BeforeRun(Hook[Callable[[Service, RepositoryRef | None, TaskData], None]]):
    """Adjusts a task's data before a new run is stored. Its configuration has just been read."""


class BeforeWork(Hook[Callable[[StepContext], Awaitable[None]]]):
    """Runs first in the planning step, before anything is read or paid for. It may pause or end the task."""


class BeforePlan(Hook[Callable[[StepContext, bool], Awaitable[str]]]):
    """Returns research for the planner to read, or "". The flag says that the policy asks for some."""


class AfterCommit(Hook[Callable[[StepContext, str, str], Awaitable[None]]]):
    """Is told the base and the head after AutoDev or a person has made a commit. It may be told again."""


class BeforeReview(Hook[Callable[[StepContext], Awaitable[list[Finding]]]]):
    """Runs after green CI. The findings that it returns go back to the coder, and the review waits."""


class Publish(Hook[Callable[[Publication], Awaitable[None]]]):
    """Shows the feature's part of a task on GitHub, after the pipeline has shown its own."""


class Describe(Hook[Callable[[Service, Task], Awaitable[TaskPage]]]):
    """Makes a task's page on the dashboard. Without this hook, the page has only the title."""


@dataclass(frozen=True)
class ReservedLabel:
    """A label that sets a feature to work, and so is never offered to a model."""

    name: str


class AddSections(Hook[Callable[[str, TaskData], dict[str, list[Block]]]]):
    """Returns the feature's sections for a task's page on the dashboard, by title. It is given the task's id."""


class AfterLocalRun(Hook[Callable[[Service], Awaitable[None]]]):
    """Runs when a command such as `autodev run` has finished its task. No service does upkeep there."""


@dataclass(frozen=True)
class Specialist:
    """A role that other features may give work to, by starting a task of this kind."""

    name: str
    kind: str
    is_available: Callable[[StepContext], bool] = lambda ctx: True


@dataclass(frozen=True)
class TaskResult:
    """What a task that changes no code came to."""

    markdown: str = ""
    # Addresses by label.
    links: Mapping[str, str] = field(default_factory=dict)
    # One line of plain text, for a model to read later.
    summary: str = ""
    opened_issue: int | None = None


class ReadResult(Hook[Callable[[Service, Task], Awaitable[TaskResult | None]]]):
    """Returns a task's result for other features to pass on, without secrets. None if the task is not its own."""


async def result_of(service: Service, task: Task) -> TaskResult:
    for hook in service.supplied(ReadResult):
        if result := await hook.run(service, task):
            return result
    return TaskResult()
