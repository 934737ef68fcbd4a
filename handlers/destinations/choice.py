"""Which destination a task has."""

from typing import TYPE_CHECKING

from autodev.handlers.destinations.base import Destination
from autodev.handlers.destinations.github import OnGitHub
from autodev.handlers.destinations.local import Local

if TYPE_CHECKING:
    from autodev.handlers.steps.run import Run


def destination_of(run: "Run") -> Destination:
    repository = run.task.subject.repository
    return OnGitHub(run, run.service.github.repository(repository)) if repository else Local(run)
