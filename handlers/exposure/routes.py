"""A push to the default branch may have accepted, or taken away, what a change is held for."""

from autodev.app.context import Context
from autodev.app.routing import Router
from autodev.app.tasks.states import State
from autodev.handlers.work import Work

router = Router()


@router.on("check_suite.requested")
async def look_again(ctx: Context) -> None:
    """The App gets no `push` events, but a new commit brings this one."""
    if ctx.payload["check_suite"].get("head_branch") == ctx.payload["repository"].get("default_branch"):
        live = await ctx.service.tasks.live(repository_id=ctx.repo.ref.id)
        paused = [task for task in live if task.state == State.PAUSED and "governance" in task.data]
        await ctx.service.tasks.cue([task for task in paused if Work.of(task).governance.held_for_ci])
