"""Which destination a task has."""

from typing import TYPE_CHECKING

from autodev.handlers.destinations.base import Destination
from autodev.handlers.destinations.github import OnGitHub
from autodev.handlers.destinations.jobs import JobOnGitHub, ReadFromGitHub, Uploaded
from autodev.handlers.destinations.local import Local

if TYPE_CHECKING:
    from autodev.handlers.pipeline.steps.context import StepContext


def destination_of(ctx: "StepContext") -> Destination:
    repository, job = ctx.task.subject.repository, ctx.data.job
    if repository is None:
        return Uploaded(ctx) if job else Local(ctx)
    repo = ctx.service.github.repository(repository)
    if job is None:
        return OnGitHub(ctx, repo)
    return JobOnGitHub(ctx, repo) if job.pushes else ReadFromGitHub(ctx, repo)
