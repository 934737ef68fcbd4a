"""Where a feature joins the pipeline, which imports none of them.

A feature adds a hook to its router: `router.supply(BeforePlan(research))`. Hooks of one type run in the
order of `bot.py`.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from autodev.agents.roles.reviewer import Finding
from autodev.app.core.task import RepositoryRef, Task
from autodev.app.framework.page import TaskPage
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Publication
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.task.data import TaskData


@dataclass(frozen=True)
class BeforeRun:
    """Adjusts a task's data before a new run is stored. Its configuration has just been read."""

    run: Callable[[Service, RepositoryRef | None, TaskData], None]


@dataclass(frozen=True)
class BeforePlan:
    """Returns research for the planner to read, or "". The flag says that the policy asks for some."""

    run: Callable[[StepContext, bool], Awaitable[str]]


@dataclass(frozen=True)
class BeforeReview:
    """Runs after green CI. The findings that it returns go back to the coder, and the review waits."""

    run: Callable[[StepContext], Awaitable[list[Finding]]]


@dataclass(frozen=True)
class Publish:
    """Shows the feature's part of a task on GitHub, after the pipeline has shown its own."""

    run: Callable[[Publication], Awaitable[None]]


@dataclass(frozen=True)
class Describe:
    """Makes a task's page on the dashboard. Without this hook, the page has only the title."""

    run: Callable[[Service, Task], Awaitable[TaskPage]]


@dataclass(frozen=True)
class ReservedLabel:
    """A label that sets a feature to work, and so is never offered to a model."""

    name: str
