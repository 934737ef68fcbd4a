"""Starting a job. Whatever is sure to fail is refused here, before any money is spent."""

import asyncio
import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from autodev.agents.environment import credentials_among
from autodev.app.core.scope import Viewer
from autodev.app.core.task import RepositoryRef, Subject, Task
from autodev.app.framework.endpoints import ApiRequest, Fields, Refusal
from autodev.app.framework.invocation import OPERATOR
from autodev.app.framework.service import Service
from autodev.app.github.api import NoAccess
from autodev.app.github.repository import Repository
from autodev.app.ops.housekeeping.disk import require_space
from autodev.handlers.destinations.in_database import blob_name, temporary_folder
from autodev.handlers.features.jobs import archive, packs
from autodev.handlers.features.jobs.data import CIFIX, UPLOAD, Job, UploadSettings
from autodev.handlers.features.jobs.selection import select
from autodev.handlers.features.jobs.status import JobStatus, status_of
from autodev.handlers.pipeline.request import as_typed
from autodev.handlers.pipeline.starting import Authorisation, TaskRequest, authorise_caller, start_task
from autodev.handlers.task import decisions
from autodev.handlers.task.config.model import checked_branch, combine
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.settings import BotSettings

GIT_LEFT_OUT = "The archive's .git was left out, with its history, hooks and configuration."
CONFIG_IGNORED = "The archive's .github/autodev.yml is not read: an upload has the operator's limits."
NO_SETUP = (
    "No dependency was installed and no test was run: set-up would give the upload's scripts the operator's "
    "registry credentials, and AUTODEV_UPLOAD_SETUP_CREDENTIALS does not allow that."
)
DRY_RUN = "No pull request is opened, because the repository's configuration has `dry_run`."


def _repository(name: str) -> str:
    found = re.fullmatch(r"(?:https?://[^/]+/)?([\w.-]+/[\w.-]+?)(?:\.git)?/?", name, re.ASCII)
    if not found:
        raise ValueError("must be written as OWNER/NAME")
    return found[1]


def _commit(name: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{7,40}", name):
        raise ValueError("must be a commit's hash, of 7 to 40 digits and letters from a to f")
    return name


class UploadRequest(Fields):
    task: str = Field(min_length=1, max_length=65_536, description="What to do. The first line is the title.")
    test_command: str | None = Field(None, max_length=4000, description="Replaces the configured or detected one.")


class CifixRequest(UploadRequest):
    repository: Annotated[str, Field(max_length=300), AfterValidator(_repository)] = Field(description="OWNER/NAME.")
    branch: Annotated[str, Field(min_length=1, max_length=200), AfterValidator(checked_branch)] | None = Field(
        None, description="Where to start, and what a pull request targets. By default the base branch."
    )
    commit: Annotated[str, AfterValidator(_commit)] | None = Field(None, description="Start here, not at the tip.")
    pull_request: bool = Field(False, description="Push a branch and open a pull request.")


def writers_only(viewer: Viewer) -> None:
    """Refuse a viewer who can write to no repository: anyone can sign in, and a job spends the operator's money."""
    if viewer.login is not None and not viewer.repositories:
        raise Refusal(403, "Starting a job needs write access to a repository that AutoDev serves.")


async def start_cifix_job(request: ApiRequest[CifixRequest]) -> JobStatus:
    """Start a job on a repository's branch or commit."""
    service, wanted = request.service, request.fields
    fingerprint = decisions.fingerprint(request.fields.model_dump_json())
    if earlier := await _earlier_job(request, fingerprint):
        return await status_of(service, earlier)
    await require_space(service)
    ref = await service.github.named(wanted.repository)
    if ref is None or not request.viewer.may_see(ref.id):
        raise Refusal(404, f"AutoDev does not serve {wanted.repository}, or you cannot write to it.")
    repo = service.github.repository(ref)
    try:
        allowed, info = await authorise_caller(request, repo), await repo.info()
    except NoAccess as error:
        raise Refusal(422, str(error)) from None
    job = Job(fingerprint=fingerprint, test_command=wanted.test_command, wants_pull=wanted.pull_request)
    job.branch = wanted.branch or allowed.effective.config.base_branch or info.default_branch
    job.commit = await _starting_commit(repo, job.branch, wanted)
    return await _start(request, ref, allowed, job, info.private)


async def _starting_commit(repo: Repository, branch: str, wanted: CifixRequest) -> str:
    tip = await repo.git.head(branch)
    if tip is None:
        raise Refusal(422, f"{repo.ref.name} has no branch {branch}.")
    if wanted.commit is None:
        return ""
    found = await repo.git.locate(wanted.commit.lower(), tip)
    if found is None:
        raise Refusal(422, f"{repo.ref.name} has no commit {wanted.commit} that shares history with {branch}.")
    commit, on_branch = found
    # A pull request from a commit that is not on its target would bring in other people's work, unchecked.
    if not on_branch and (wanted.branch or wanted.pull_request):
        raise Refusal(422, f"The commit {wanted.commit} is not on {branch}. Give its own branch as `branch`.")
    return commit


async def start_upload_job(request: ApiRequest[UploadRequest]) -> JobStatus:
    """Start a job on the files of a ZIP archive. It never opens a pull request."""
    service, wanted = request.service, request.fields
    assert request.file
    async with temporary_folder("autodev-upload-") as folder:
        found = await asyncio.to_thread(archive.unpack, request.file, folder, service.settings_of(UploadSettings))
        chosen = await select(found)
        commit, packed = await packs.first_commit(chosen.members, chosen.submodules)
    fingerprint = decisions.fingerprint(request.fields.model_dump_json() + commit)
    if earlier := await _earlier_job(request, fingerprint):
        return await status_of(service, earlier)
    configured = any(re.fullmatch(r"\.github/autodev\.ya?ml", each.path.lower()) for each in found.members)
    notes = [note for note, applies in ((GIT_LEFT_OUT, found.had_git), (CONFIG_IGNORED, configured)) if applies]
    job = Job(
        fingerprint=fingerprint,
        commit=commit,
        test_command=wanted.test_command,
        directory=found.directory,
        notes=notes,
        left_out=chosen.notes,
    )
    await require_space(service, len(packed))
    await service.storage(_subject_key(request)).put_blob(blob_name(commit), packed)
    # An upload has the operator's defaults: its sender must not set its own limits.
    allowed = Authorisation(request.viewer.login or OPERATOR, combine([], service.settings_of(BotSettings)))
    return await _start(request, None, allowed, job)


def _subject_key(request: ApiRequest[Any]) -> str:
    return f"job:{request.cause}"


async def _earlier_job(request: ApiRequest[Any], fingerprint: str) -> Task | None:
    for task in await request.service.tasks.about(_subject_key(request)):
        job, repository = TaskData.of(task).feature(Job), task.subject.repository
        if job.fingerprint != fingerprint or (repository and not request.viewer.may_see(repository.id)):
            raise Refusal(422, "That Idempotency-Key was used for a different request.")
        return task
    return None


async def _start(
    request: ApiRequest[Any], repository: RepositoryRef | None, allowed: Authorisation, job: Job, private: bool = True
) -> JobStatus:
    def prepare(data: TaskData) -> None:
        data.features[Job.key], data.terms.is_job = job, True

    service, key, kind = request.service, _subject_key(request), CIFIX if repository else UPLOAD
    subject, asked = Subject(key, repository), as_typed(request.fields.task)
    await start_task(service, TaskRequest(kind, subject, allowed, key, asked, private, prepare=prepare))
    task = await _earlier_job(request, job.fingerprint)  # Another request with this key may have come first.
    assert task
    return await status_of(service, task)


def apply_job_options(service: Service, repository: RepositoryRef | None, data: TaskData) -> None:
    """Lay what the job asked for over a configuration that has just been read."""
    if not data.terms.is_job:
        return
    job, config = data.feature(Job), data.config
    notes, local_tests = [*job.notes, *job.left_out], config.local_tests
    if repository is None:
        operator = service.settings_of(BotSettings)
        secret = operator.setup_credentials or credentials_among(operator.setup_env)
        local_tests = not secret or service.settings_of(UploadSettings).upload_setup_credentials
        notes += [] if local_tests else [NO_SETUP]
    if not data.pull:  # An open pull request is kept.
        data.terms.pushes, job.result = job.wants_pull and not config.dry_run, None
        notes += [DRY_RUN] if job.wants_pull and config.dry_run else []
    changes = {
        "dry_run": config.dry_run and data.terms.pushes,
        "local_tests": local_tests,
        "test_command": job.test_command or config.test_command,
    }
    data.config, data.notes = config.model_copy(update=changes), notes + data.notes
