"""Check runs and suites: a result from CI wakes the commit's task, and a button on AutoDev's check gives a command."""

from autodev.app import Context, Router
from autodev.app.core.errors import Ignored, IgnoredAlike
from autodev.app.core.task import State, Subject, Task
from autodev.app.framework.context import as_reply, give
from autodev.app.framework.ignoring import ignore_if_refused
from autodev.app.framework.steps import is_single_step
from autodev.handlers.pipeline.starting import require_writer
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.verdict import APPROVAL_CONTEXT, STATUS_CONTEXT
from autodev.handlers.views import ignored
from autodev.handlers.views import review as review_view
from autodev.handlers.views import verdict as verdict_view

router = Router()


async def _tasks_at(ctx: Context, commit: str) -> list[Task]:
    """The tasks of a commit. An event's own list of pull requests is often empty."""
    return await ctx.service.tasks.about(ctx.repo.ref.link("commit", commit))


@router.on("check_run.completed", "workflow_run.completed", "status")
async def reported(ctx: Context) -> None:
    """Have the commit's tasks read CI again, unless the result is AutoDev's own."""
    report = ctx.payload.get("check_run") or ctx.payload.get("workflow_run") or ctx.payload
    now, tasks = ctx.service.clock.now(), await _tasks_at(ctx, report.get("head_sha") or report["sha"])
    if not (live := [task for task in tasks if task.state.live]):
        raise IgnoredAlike(ignored.NO_TASK_OF_COMMIT, now)
    is_own_status = report.get("context") in (STATUS_CONTEXT, APPROVAL_CONTEXT)
    if is_own_status or (report.get("app") or {}).get("id") == (await ctx.repo.identity()).id:
        raise Ignored(ignored.OWN_DOING)
    await ctx.service.tasks.wake(live)


@router.on("check_run.requested_action", "check_run.rerequested", "check_suite.rerequested")
async def clicked(ctx: Context) -> None:
    """A click is a command on the pull request. GitHub's "re-run" retries what has stopped, and otherwise reviews."""
    check = ctx.payload.get("check_run") or ctx.payload["check_suite"]
    tasks = await _tasks_at(ctx, check["head_sha"])
    if check.get("name") == verdict_view.CHECK:  # Re-running people's evidence must not pay for a review.
        tasks = [task for task in tasks if (check.get("external_id") or "").startswith(task.id)]
    if not tasks:
        raise Ignored
    person = await require_writer(ctx)
    task = next((task for task in tasks if (check.get("external_id") or "").startswith(task.id)), tasks[-1])
    data = TaskData.of(task)
    single_step = is_single_step(ctx.service, task)
    number = task.subject.number if single_step else data.pull_number
    if not number:
        raise Ignored(ignored.NO_TASK_OF_PULL)
    button, arguments = ctx.payload.get("requested_action", {}).get("identifier"), ""
    if button == review_view.FIX.identifier:
        reviews = [reviewed for reviewed in data.review.history if reviewed.key == check["external_id"]]
        command, arguments = "fix", "\n".join(map(review_view.as_request, reviews))
    elif button == review_view.RETRY.identifier or (not single_step and task.state in (State.FAILED, State.PAUSED)):
        command = "retry"
    else:
        command = "review"
    cause = f"click:{ctx.delivery_id}"
    giving = give(ctx.service, person, Subject.issue(ctx.repo.ref, number), command, arguments, cause=cause)
    if reply := await as_reply(ctx.service, giving):
        await ctx.repo.comments.once(number, cause, reply)
        ignore_if_refused(reply)


@router.on("check_suite.requested")
async def pushed(ctx: Context) -> None:
    """Wake the tasks that wait because of what CI can reach, which a push to the default branch may have changed.

    The App gets no `push` events, but every new commit brings this one.
    """
    if ctx.payload["check_suite"].get("head_branch") != ctx.payload["repository"].get("default_branch"):
        raise Ignored
    live = await ctx.service.tasks.live(repository_id=ctx.repo.ref.id)
    paused = [task for task in live if task.state == State.PAUSED and "governance" in task.data]
    if not (held := [task for task in paused if TaskData.of(task).governance.held_for_ci]):
        raise Ignored
    await ctx.service.tasks.wake(held)
