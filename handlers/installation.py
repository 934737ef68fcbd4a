"""Installations and repositories: tasks follow one that is renamed or transferred, and end with one that is removed."""

from autodev.app import Context, Router
from autodev.app.core.errors import Ignored
from autodev.app.framework.steps import abandon
from autodev.app.github.api import NoAccess
from autodev.handlers.views import ignored

router = Router()

TAKEN_AWAY = ("repository.archived", "repository.deleted", "installation_repositories.removed", "installation.deleted")
MOVED = ("repository.renamed", "repository.transferred")
BACK = ("repository.unarchived", "installation_repositories.added", "installation.unsuspend")


@router.on(*TAKEN_AWAY, *MOVED, *BACK)
async def find_again(ctx: Context) -> None:
    """Look up where each affected task's repository is now, and wake or end the task."""
    tasks = ctx.service.tasks
    if "repository" in ctx.payload:
        affected = await tasks.live(repository_id=ctx.payload["repository"]["id"])
    else:
        affected = await tasks.live(installation_id=ctx.payload["installation"]["id"])
    if named := [*ctx.payload.get("repositories_added", ()), *ctx.payload.get("repositories_removed", ())]:
        ids = {each["id"] for each in named}
        affected = [task for task in affected if task.subject.repository and task.subject.repository.id in ids]
    repositories = {task.subject.repository for task in affected if task.subject.repository}
    if not repositories and ctx.event in MOVED:  # Ended tasks are listed, and found, under the new name too.
        repositories = set(filter(None, [await tasks.repository_stored(ctx.payload["repository"]["id"])]))
    if not repositories:
        raise Ignored(ignored.NO_TASK_IN_REPOSITORY)
    for repository in repositories:
        there = [task for task in affected if task.subject.repository == repository]
        try:
            await tasks.relocate(repository)
        except NoAccess as error:
            # Only what somebody took away ends at once. Otherwise GitHub may just lag, and the tasks wait.
            if ctx.event in TAKEN_AWAY:
                for task in there:
                    await abandon(ctx.service, task.id, str(error))
                continue
        await tasks.wake(there)
