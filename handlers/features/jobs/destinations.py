"""Where jobs go. One without a pull request writes nowhere but the database."""

from abc import ABC, abstractmethod

from autodev.agents.loop.role import Remark
from autodev.agents.workspace import Checkout, MissingRef
from autodev.app import Storage
from autodev.app.core.states import State
from autodev.app.github.repository import Repository
from autodev.handlers.destinations import packs
from autodev.handlers.destinations.base import Destination, Halt
from autodev.handlers.destinations.github import OnGitHub
from autodev.handlers.destinations.local import Offline
from autodev.handlers.features.jobs.memory import ChangedFile, Job, Result
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.task.decisions import PullSnapshot
from autodev.handlers.task.verdict import Check, Verdict

LEFT_OUT = "The sender has files that you were not given. Do not take them for missing, and do not create them."


def _job(ctx: StepContext) -> Job:
    return ctx.data.feature(Job)


async def _keep_result(ctx: StepContext, base: str, head: str) -> None:
    job, mirror = _job(ctx), ctx.destination.mirror
    if job.result and (job.result.base, job.result.head) == (base, head):
        return
    await ctx.destination.fetch(base, head)
    files = [ChangedFile.model_validate(file, from_attributes=True) for file in (await mirror.diff(base, head)).files]
    result = Result(base=base, head=head, files=files)
    await ctx.storage.put_blob(result.blob, await mirror.patch(base, head))
    job.result = result


class JobOnGitHub(OnGitHub):
    """A job that was asked for a pull request."""

    async def prepare(self) -> None:
        data, job = self._ctx.data, _job(self._ctx)
        data.branch.base_name = job.branch
        await super().prepare()
        if job.commit:
            try:
                [data.branch.base] = await self.fetch(job.commit)
            except MissingRef:
                raise Halt(State.FAILED, f"The commit {job.commit} is no longer in the repository.") from None

    async def push(self, checkout: Checkout, message: str) -> str:
        data, head = self._ctx.data, await super().push(checkout, message)
        await _keep_result(self._ctx, (data.cursor and data.cursor.merge) or data.branch.base, head)
        return head

    async def ci(self, snapshot: PullSnapshot) -> Verdict:
        await _keep_result(self._ctx, self._ctx.data.branch.base, snapshot.head)  # A person may have pushed.
        return await super().ci(snapshot)

    async def failed_on(self, commit: str) -> list[Check]:
        """What fails on the base is what the job is there to mend, so it excuses nothing."""
        return [] if commit == self._ctx.data.branch.base else await super().failed_on(commit)


class _Unpushed(Offline, ABC):
    @abstractmethod
    async def _fetch_base(self) -> None: ...

    async def _restore(self, storage: Storage, commit: str) -> None:
        if await self.mirror.has(commit):
            return
        packed = await storage.blob(packs.blob_name(commit))
        if packed is None:
            raise Halt(State.FAILED, "The job's files are no longer stored. Start a new job.")
        await packs.restore(self.mirror, commit, packed)

    async def fetch(self, *refs: str) -> list[str]:
        """Steps ask only for the base and the job's own commits."""
        await self._fetch_base()
        for commit in self._ctx.data.branch.commits:
            await self._restore(self._ctx.storage, commit.id)
        return list(refs)

    async def push(self, checkout: Checkout, message: str) -> str:
        head = await super().push(checkout, message)
        await self._ctx.storage.put_blob(packs.blob_name(head), await packs.pack(self.mirror, head, checkout.commit))
        await _keep_result(self._ctx, self._ctx.data.branch.base, head)
        return head


class ReadFromGitHub(_Unpushed):
    def __init__(self, ctx: StepContext, repo: Repository) -> None:
        self._github = JobOnGitHub(ctx, repo)
        super().__init__(ctx, self._github.mirror)

    async def prepare(self) -> None:
        await self._github.prepare()

    async def _fetch_base(self) -> None:
        data = self._ctx.data
        if not (await self.mirror.has(data.branch.base) and await self.mirror.has(data.branch.default_branch_sha)):
            await self._github.fetch(data.branch.base, data.branch.default_branch_sha)


class Uploaded(_Unpushed):
    def __init__(self, ctx: StepContext) -> None:
        super().__init__(ctx, ctx.runtime.workspaces.mirror(f"upload-{ctx.task.id}"))

    async def prepare(self) -> None:
        data, job = self._ctx.data, _job(self._ctx)
        data.branch.base = data.branch.default_branch_sha = job.commit
        told = Remark("AutoDev", " ".join([LEFT_OUT, *job.left_out]))
        if job.left_out and told not in data.request.comments:
            data.request.comments.append(told)

    async def _fetch_base(self) -> None:
        # It was stored before the task had an id, so its owner is the subject.
        await self._restore(self._ctx.service.storage(self._ctx.task.subject.key), _job(self._ctx).commit)


def destination_of(ctx: StepContext) -> Destination:
    if ctx.repo is None:
        return Uploaded(ctx)
    return JobOnGitHub(ctx, ctx.repo) if ctx.data.terms.pushes else ReadFromGitHub(ctx, ctx.repo)
