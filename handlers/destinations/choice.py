"""Which destination a task has."""

from typing import TYPE_CHECKING

from autodev.handlers.destinations.base import Destination
from autodev.handlers.destinations.github import OnGitHub
from autodev.handlers.destinations.jobs import JobOnGitHub, ReadFromGitHub, Uploaded
from autodev.handlers.destinations.local import Local

if TYPE_CHECKING:
    from autodev.handlers.steps.run import Run


def destination_of(run: "Run") -> Destination:
    repository, job = run.task.subject.repository, run.work.job
    if repository is None:
        return Uploaded(run) if job else Local(run)
    repo = run.service.github.repository(repository)
    if job is None:
        return OnGitHub(run, repo)
    return JobOnGitHub(run, repo) if job.pushes else ReadFromGitHub(run, repo)
