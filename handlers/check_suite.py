"""Check suites: one is requested for every new commit, which is how an App without `push` events learns of a push."""

from autodev.app import Context, Router
from autodev.app.core.states import State
from autodev.handlers.task.data import TaskData

router = Router()


@router.on("check_suite.requested")
async def pushed(ctx: Context) -> None:
    """Wake the tasks that wait because of what CI can reach. A push to the default branch may have changed that."""
    if ctx.payload["check_suite"].get("head_branch") == ctx.payload["repository"].get("default_branch"):
        live = await ctx.service.tasks.live(repository_id=ctx.repo.ref.id)
        paused = [task for task in live if task.state == State.PAUSED and "governance" in task.data]
        await ctx.service.tasks.wake([task for task in paused if TaskData.of(task).governance.held_for_ci])
