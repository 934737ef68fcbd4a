"""Repositories get renamed, transferred, archived and removed; installations get suspended and deleted."""

from autodev.app.context import Context
from autodev.app.github.api import NoAccess
from autodev.app.routing import Router

router = Router()


@router.on(
    "repository.renamed",
    "repository.transferred",
    "repository.archived",
    "repository.deleted",
    "installation_repositories.removed",
    "installation.deleted",
    "installation.unsuspend",
)
async def find_again(ctx: Context) -> None:
    tasks = ctx.service.tasks
    if "repository" in ctx.payload:
        affected = await tasks.live(repository_id=ctx.payload["repository"]["id"])
    else:
        affected = await tasks.live(installation_id=ctx.payload["installation"]["id"])
    for repository in {task.subject.repository for task in affected if task.subject.repository}:
        there = [task for task in affected if task.subject.repository == repository]
        try:
            await tasks.relocate(repository)
        except NoAccess as error:
            for task in there:
                await tasks.abandon(task.id, str(error))
        else:
            await tasks.cue(there)
