"""A job as the API shows it. All of it comes from the database, so it is always current and any node can answer."""

import re
import unicodedata
from typing import Literal

from pydantic import BaseModel, Field

from autodev.agents.evidence import Evidence
from autodev.agents.roles.reviewer import Review
from autodev.app.core.task import RepositoryRef, State, Task
from autodev.app.framework.endpoints import UNKNOWN, ApiRequest, Download, Fields, Refusal, visible_task
from autodev.app.framework.service import Service
from autodev.handlers.features.jobs.data import CIFIX, UPLOAD, ChangedFile, Job
from autodev.handlers.task.data import TaskData
from autodev.handlers.views import evidence as evidence_view
from autodev.handlers.views.markdown import first_line, joined

# Below a repository's top folder, `git apply` skips the files of a patch in silence. These two keep clear of that.
APPLY_TO_FOLDER = "git --git-dir=/dev/null apply"
APPLY_TO_REPOSITORY = 'git -C "$(git rev-parse --show-toplevel)" apply'
NAME_WORDS = 6

Status = Literal["running", "paused", "in_review", "completed", "failed", "cancelled"]
STATUSES: dict[State, Status] = {
    State.PAUSED: "paused",
    State.WAITING_HUMAN_REVIEW: "in_review",
    State.COMPLETED: "completed",
    State.FAILED: "failed",
    State.CANCELLED: "cancelled",
}


class JobPause(BaseModel):
    kind: str = Field(description="What it waits for, such as `question`, `budget` or `weakened`.")
    text: str
    version: str | None = Field(description="What `approve` and `reject` take. Null if there is nothing to approve.")
    id: str = Field(description="What `answer` and `budget` take as `version`, to reply to no later pause.")
    patch: str | None = Field(description="The change under way, on top of the job's `patch`.")


class JobPull(BaseModel):
    number: int
    url: str
    branch: str


class JobStatus(BaseModel):
    id: str = Field(description="Also the id under `/api/tasks`.")
    kind: str
    status: Status = Field(description="Poll while it is `running`. `in_review`: the pull request awaits people.")
    state: State
    held: bool = Field(description="Its repository or all work is paused, so it takes no step.")
    reason: str
    summary: str | None
    repository: str | None
    branch: str | None
    base_commit: str | None = Field(description="What the patch applies to. Null for an upload.")
    directory: str = Field(description="The folder of the unpacked archive in which the patch applies.")
    changed_files: list[ChangedFile]
    patch: str | None = Field(description="Null until there is one, and if it is not UTF-8: then use `patch_url`.")
    patch_url: str | None
    apply_command: str = Field(description="Takes the patch on standard input. For an upload, run it in `directory`.")
    tests: str | None = Field(description="The evidence in words, or why no test was run.")
    evidence: Evidence | None
    review: Review | None
    pause: JobPause | None
    pull_request: JobPull | None
    notes: list[str]
    cost_usd: float
    started_at: float
    changed_at: float


class Refresh(Fields):
    refresh: str | None = Field(None, description="Accepted and ignored: the answer is always current.")


class PatchOptions(Fields):
    unfinished: bool = Field(False, description="Add the change that was under way, which nothing has accepted.")


def _text(patch: bytes | None) -> str | None:
    try:
        return patch.decode() if patch else None
    except UnicodeDecodeError:  # With replacement characters it would no longer apply.
        return None


def _summary(data: TaskData) -> str | None:
    told = (joined(first_line(commit.message), commit.cause, commit.notes) for commit in data.branch.commits)
    return "\n\n".join(told) or (data.plan.summary if data.plan else None)


async def _pause(service: Service, task: Task, data: TaskData) -> JobPause | None:
    if task.state != State.PAUSED or not data.pause:
        return None
    under_way = await service.storage(task.id).blob(data.cursor.name) if data.cursor else None
    pause = data.pause
    version = pause.version if pause.approvable else None
    return JobPause(kind=pause.kind, text=pause.text, version=version, id=pause.version, patch=_text(under_way))


def _pull(service: Service, repository: RepositoryRef | None, data: TaskData) -> JobPull | None:
    if not (repository and data.pull):
        return None
    url = f"{service.github.repository(repository).hosts.web}/{repository.name}/pull/{data.pull.number}"
    return JobPull(number=data.pull.number, url=url, branch=data.branch.name)


async def status_of(service: Service, task: Task) -> JobStatus:
    data, storage, repository = TaskData.of(task), service.storage(task.id), task.subject.repository
    job = data.feature(Job)
    result = job.result
    return JobStatus(
        id=task.id,
        kind=task.kind,
        status=STATUSES.get(task.state, "running"),
        state=task.state,
        held=task.state.live and await service.is_paused(repository.id if repository else None),
        reason=task.reason,
        summary=_summary(data),
        repository=repository.name if repository else None,
        branch=data.branch.base_name or job.branch or None,
        base_commit=(result.base if result else data.branch.base or None) if repository else None,
        directory=job.directory,
        changed_files=result.files if result else [],
        patch=_text(await storage.blob(result.blob)) if result else None,
        patch_url=f"/api/jobs/{task.id}/patch" if result else None,
        apply_command=APPLY_TO_REPOSITORY if repository else APPLY_TO_FOLDER,
        tests=evidence_view.in_words(data, data.proof) if data.proof else None,
        evidence=data.proof.evidence if data.proof else None,
        review=data.review.history[-1].review if data.review.history else None,
        pause=await _pause(service, task, data),
        pull_request=_pull(service, repository, data),
        notes=data.notes,
        cost_usd=round(await storage.spent(), 6),
        started_at=task.started_at,
        changed_at=task.changed_at,
    )


async def _job(request: ApiRequest[Refresh] | ApiRequest[PatchOptions]) -> Task:
    task = await visible_task(request)
    if task.kind not in (CIFIX, UPLOAD):
        raise Refusal(404, UNKNOWN)
    return task


async def get_cifix_job(request: ApiRequest[Refresh]) -> JobStatus:
    """A job's status, summary, changed files, patch and evidence."""
    return await status_of(request.service, await _job(request))


async def get_upload_job(request: ApiRequest[Refresh]) -> JobStatus:
    """An upload's status, summary, changed files, patch and evidence."""
    return await status_of(request.service, await _job(request))


async def unfinished_work(service: Service, task: Task, data: TaskData) -> bytes:
    """The change that was under way, if it applies on top of the job's patch."""
    storage, result, cursor = service.storage(task.id), data.feature(Job).result, data.cursor
    if cursor is None or (result and result.head != cursor.start):
        return b""
    return await storage.blob(f"{task.run}/left-in-checkout") or await storage.blob(cursor.name) or b""


def file_name(task_id: str, title: str, *, unfinished: bool) -> str:
    plain = unicodedata.normalize("NFKD", title.lower()).encode("ascii", "ignore").decode()
    words = [word[:20] for word in re.findall(r"[a-z0-9]+", plain)[:NAME_WORDS]] or ["autodev"]
    return "-".join([*words, task_id[:7], *["unfinished"] * unfinished]) + ".patch"


async def get_job_patch(request: ApiRequest[PatchOptions]) -> Download:
    """A job's patch, byte for byte."""
    task = await _job(request)
    data = TaskData.of(task)
    result = data.feature(Job).result
    patch = await request.service.storage(task.id).blob(result.blob) if result else None
    more = await unfinished_work(request.service, task, data) if request.fields.unfinished else b""
    if patch is None and not more:
        raise Refusal(404, f"The job has no patch. It is {task.state}.")
    return Download(file_name(task.id, data.request.title, unfinished=bool(more)), (patch or b"") + more)
