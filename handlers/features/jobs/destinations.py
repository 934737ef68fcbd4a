"""Where jobs go. One without a pull request writes nowhere but the database."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from autodev.agents.workspace import Checkout, Mirror, MissingRef, Workspaces
from autodev.app import Storage
from autodev.app.core.clock import Clock
from autodev.app.github.repository import Repository
from autodev.handlers.destinations.base import Base, Destination, DestinationError
from autodev.handlers.destinations.github import OnGitHub
from autodev.handlers.features.jobs import packs
from autodev.handlers.features.jobs.data import ChangedFile, Job, JobResult
from autodev.handlers.pipeline.context import StepContext

LEFT_OUT = "The sender has files that you were not given. Do not take them for missing, and do not create them."


def destination_of(ctx: StepContext) -> Destination:
    job, branch, workspaces = ctx.data.feature(Job), ctx.data.branch, ctx.runtime.workspaces
    source: JobOnGitHub | Upload
    if ctx.repo is None:
        # The upload was stored before the task had an id, so its owner is the subject.
        source = Upload(workspaces.mirror(f"upload-{ctx.task.id}"), ctx.service.storage(ctx.task.subject.key), job)
    else:
        source = JobOnGitHub(workspaces, ctx.repo, job)
        if ctx.data.terms.pushes:
            return source
    bases = list(filter(None, [branch.base, branch.default_branch_sha]))
    return InDatabase(
        source, source.mirror, ctx.storage, ctx.service.clock, bases, [each.id for each in branch.commits]
    )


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


@dataclass(frozen=True)
class Upload:
    """The one commit that was made of an uploaded archive."""

    mirror: Mirror
    storage: Storage
    job: Job

    async def find_base(self, branch: str | None) -> Base:
        await self.fetch(commit := self.job.commit)
        return Base(commit, commit, remark=" ".join([LEFT_OUT, *self.job.left_out]) if self.job.left_out else "")

    async def fetch(self, commit: str) -> None:
        await _restore(self.mirror, self.storage, commit)


@dataclass
class InDatabase:
    """Takes the base from `source`, and stores each new commit as a blob."""

    source: JobOnGitHub | Upload
    mirror: Mirror
    storage: Storage
    clock: Clock
    # What earlier steps put into a mirror, which may have been on another node.
    bases: Sequence[str]
    commits: Sequence[str]

    async def find_base(self, branch: str | None) -> Base:
        return await self.source.find_base(branch)

    async def fetch(self, *refs: str) -> list[str]:
        """Steps ask only for the base and the job's own commits."""
        for base in self.bases:
            if not await self.mirror.has(base):
                await self.source.fetch(base)
        for commit in self.commits:
            await _restore(self.mirror, self.storage, commit)
        return list(refs)

    async def commit(self, checkout: Checkout, message: str, parents: Sequence[str], *, signoff: bool) -> str:
        head = await checkout.commit_to(message, parents, at=self.clock.now(), signoff=signoff)
        await self.storage.put_blob(packs.blob_name(head), await packs.pack(self.mirror, head, checkout.commit))
        return head


async def _restore(mirror: Mirror, storage: Storage, commit: str) -> None:
    if await mirror.has(commit):
        return
    packed = await storage.blob(packs.blob_name(commit))
    if packed is None:
        raise DestinationError("The job's files are no longer stored. Start a new job.")
    await packs.restore(mirror, commit, packed)
