"""The jobs' routes and kinds of task."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from autodev.app import Router
from autodev.app.core.retention import WorkingFiles
from autodev.app.core.task import Outcome, Reason, State
from autodev.app.framework.endpoints import Endpoint
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Kind, Step
from autodev.handlers.features.jobs.data import CIFIX, UPLOAD, Job, UploadSettings
from autodev.handlers.features.jobs.destinations import destination_of, keep_result
from autodev.handlers.features.jobs.page import describe
from autodev.handlers.features.jobs.starting import (
    CifixRequest,
    UploadRequest,
    apply_job_options,
    start_cifix_job,
    start_upload_job,
    writers_only,
)
from autodev.handlers.features.jobs.status import (
    JobStatus,
    PatchOptions,
    Refresh,
    get_cifix_job,
    get_job_patch,
    get_upload_job,
)
from autodev.handlers.pipeline import kinds
from autodev.handlers.pipeline.context import OwnDestination
from autodev.handlers.pipeline.hooks import AfterCommit, BeforeRun
from autodev.handlers.pipeline.steps.plan import plan
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.endings import ReasonCode
from autodev.handlers.views.shortfalls import shortfalls

READY = "The patch is ready."


def _ending_without_pull(step: Callable[[Step], Awaitable[Outcome]]) -> Callable[[Step], Awaitable[Outcome]]:
    """Wrap a step, so that a job without a pull request completes or fails where one would be handed over."""

    async def run(claimed: Step) -> Outcome:
        outcome = await step(claimed)
        if outcome.state != State.WAITING_HUMAN_REVIEW or outcome.progress.data["pull"]:
            return outcome
        data = TaskData.model_validate(outcome.progress.data)
        result = data.feature(Job).result
        if found := shortfalls(data, empty=not (result and result.files)):
            return replace(outcome, state=State.FAILED, reason=Reason(ReasonCode.GAVE_UP, " ".join(found)), wait=0)
        return replace(outcome, state=State.COMPLETED, reason=Reason(ReasonCode.DONE, READY), wait=0)

    return run


def _kind(name: str) -> Kind:
    kind = kinds.patch_kind(name, plan)
    steps = {state: _ending_without_pull(step) for state, step in kind.steps.items()}
    return replace(kind, steps=steps, describe=describe)


def _upload_bytes(service: Service) -> int:
    return int(service.settings_of(UploadSettings).upload_max_mb * 2**20)


router = Router()
# The sender has the archive. The job's own commits and patches belong to the task, and stay.
router.supply(WorkingFiles("uploads", subjects="job:"))
router.supply(_kind(CIFIX), _kind(UPLOAD))
router.supply(
    OwnDestination(CIFIX, destination_of),
    OwnDestination(UPLOAD, destination_of),
    BeforeRun(apply_job_options),
    AfterCommit(keep_result),
)
router.supply(
    Endpoint("POST", "/api/cifix/jobs", start_cifix_job, JobStatus, CifixRequest, 202, admits=writers_only),
    Endpoint("GET", "/api/cifix/jobs/{id}", get_cifix_job, JobStatus, Refresh),
    Endpoint("POST", "/api/upload-jobs", start_upload_job, JobStatus, UploadRequest, 202, _upload_bytes, writers_only),
    Endpoint("GET", "/api/upload-jobs/{id}", get_upload_job, JobStatus, Refresh),
    Endpoint("GET", "/api/jobs/{id}/patch", get_job_patch, bytes, PatchOptions),
)
