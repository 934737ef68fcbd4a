"""A push to the default branch may have accepted, or taken away, what a change is held for."""

from autodev.app import Context, Router
from autodev.app.core.states import State
from autodev.handlers.task.data import TaskData

router = Router()


@router.on("check_suite.requested")
async def look_again(ctx: Context) -> None:
    """The App gets no `push` events, but a new commit brings this one."""
    if ctx.payload["check_suite"].get("head_branch") == ctx.payload["repository"].get("default_branch"):
        live = await ctx.service.tasks.live(repository_id=ctx.repo.ref.id)
        paused = [task for task in live if task.state == State.PAUSED and "governance" in task.data]
        await ctx.service.tasks.wake([task for task in paused if TaskData.of(task).governance.held_for_ci])
