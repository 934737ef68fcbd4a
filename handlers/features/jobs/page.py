"""What a job adds to its task's page: how it came out, and the way to its branch or patch."""

import shlex
from dataclasses import replace

from autodev.app.core.task import State, Task
from autodev.app.framework.page import Detail, Result, TaskPage, Tone
from autodev.app.framework.service import Service
from autodev.handlers.features.jobs import status
from autodev.handlers.features.jobs.data import Job
from autodev.handlers.pipeline import kinds
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.endings import ReasonCode
from autodev.handlers.views.shortfalls import named_shortfalls


def outcome(state: State, code: str, data: TaskData) -> tuple[str, Tone] | None:
    """Name how a job came out, once its work is over. A pull request that people have settled keeps its state."""
    result, is_ready = data.feature(Job).result, state == State.COMPLETED and not data.pull
    is_judged = (state, code) == (State.FAILED, ReasonCode.GAVE_UP) and result and not data.cursor
    if not (is_ready or is_judged or state == State.WAITING_HUMAN_REVIEW):
        return None
    for name in named_shortfalls(data, empty=not (result and result.files)):
        return name, "bad"
    if not is_ready:
        return None
    if not (data.proof and data.proof.evidence.ran):
        return "Patch ready, untested", "stopped"
    return ("Tests pass", "good") if data.proof.evidence.head_passed else ("Patch ready, other tests fail", "waiting")


async def _result(service: Service, task: Task, data: TaskData) -> Result | None:
    job = data.feature(Job)
    if data.pull and data.pull.open:
        name = data.branch.name
        command = f"git fetch origin && git switch {shlex.quote(name)}"
        return Result(f"The change is on the branch of pull request #{data.pull.number}.", command, branch=name)
    unfinished = not task.state.live and bool(await status.unfinished_work(service, task, data))
    if not (unfinished or (job.result and job.result.files)):
        return None
    if unfinished:
        caution = "**The job stopped half way.** This has the agent's files as they last stood."
    elif task.state.live:
        caution = "**The job has not ended.** This is its work so far."
    else:
        caution = "" if task.state == State.COMPLETED else "**The job did not succeed.** Read why before you use this."
    if task.subject.repository:
        base = job.result.base if job.result else data.branch.base
        apply, where = status.APPLY_TO_REPOSITORY, f"a clone that is at `{base[:7]}`"
    else:
        apply, where = status.APPLY_TO_FOLDER, f"`{job.directory}`" if job.directory else "the folder that you zipped"
    return Result(
        f"{caution} Save the patch in {where}, and run the command there.".lstrip(),
        f"{apply} < {status.file_name(task.id, data.request.title, unfinished=unfinished)}",
        url=f"/api/jobs/{task.id}/patch{'?unfinished=true' * unfinished}",
    )


async def describe(service: Service, task: Task) -> TaskPage:
    page, data = await kinds.describe(service, task), TaskData.of(task)

    async def detail() -> Detail:
        return replace(await page.detail(), result=await _result(service, task, data))

    return replace(page, outcome=outcome(task.state, task.reason_code, data), detail=detail)
