"""Where jobs go. One without a pull request writes nowhere but the database."""

from dataclasses import replace

from autodev.agents.workspace import MissingRef, Workspaces
from autodev.app.github.repository import Repository
from autodev.handlers.destinations.base import Base, Destination, DestinationError
from autodev.handlers.destinations.github import OnGitHub
from autodev.handlers.destinations.in_database import InDatabase
from autodev.handlers.features.jobs.data import ChangedFile, Job, JobResult
from autodev.handlers.pipeline.context import StepContext

LEFT_OUT = "The sender has files that you were not given. Do not take them for missing, and do not create them."


def destination_of(ctx: StepContext) -> Destination:
    github = JobOnGitHub(ctx.runtime.workspaces, ctx.repo, ctx.data.feature(Job)) if ctx.repo else None
    return github if github and ctx.data.terms.pushes else JobInDatabase(ctx, github)


async def keep_result(ctx: StepContext, base: str, head: str) -> None:
    """Store a job's whole change, so that any node can serve it."""
    if not ctx.data.terms.is_job:
        return
    job = ctx.data.feature(Job)
    if job.result and (job.result.base, job.result.head) == (base, head):
        return
    await ctx.destination.fetch(base, head)
    diff = await ctx.mirror.diff(base, head)
    result = JobResult(
        base=base, head=head, files=[ChangedFile.model_validate(f, from_attributes=True) for f in diff.files]
    )
    await ctx.storage.put_blob(result.blob, await ctx.mirror.patch(base, head))
    job.result = result


class JobOnGitHub(OnGitHub):
    """A repository on GitHub, from the branch and the commit that the job names."""

    def __init__(self, workspaces: Workspaces, repo: Repository, job: Job) -> None:
        super().__init__(workspaces, repo)
        self._job = job

    async def find_base(self, branch: str | None) -> Base:
        base, commit = await super().find_base(self._job.branch or branch), self._job.commit
        try:
            return replace(base, commit=(await self.fetch(commit))[0]) if commit else base
        except MissingRef:
            raise DestinationError(f"The commit {commit} is no longer in the repository.") from None


class JobInDatabase(InDatabase):
    """Takes the base from GitHub, or else from the upload."""

    def __init__(self, ctx: StepContext, github: JobOnGitHub | None) -> None:
        mirror = github.mirror if github else ctx.runtime.workspaces.mirror(f"upload-{ctx.task.id}")
        super().__init__(mirror, ctx.data.branch, ctx.storage, ctx.service.clock)
        self._ctx, self._github = ctx, github

    async def find_base(self, branch: str | None) -> Base:
        if self._github:
            return await self._github.find_base(branch)
        job = self._ctx.data.feature(Job)
        await self.fetch_base(job.commit)
        return Base(job.commit, job.commit, remark=" ".join([LEFT_OUT, *job.left_out]) if job.left_out else "")

    async def fetch_base(self, commit: str) -> None:
        if self._github is None:  # The upload was stored before the task had an id, so its owner is the subject.
            await self.restore(self._ctx.service.storage(self._ctx.task.subject.key), commit)
        elif not await self.mirror.has(commit):
            await self._github.fetch(commit)
