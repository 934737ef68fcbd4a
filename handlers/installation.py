"""Installations and repositories: tasks follow one that is renamed or transferred, and end with one that is removed."""

from autodev.app import Context, Router
from autodev.app.framework.steps import abandon
from autodev.app.github.api import NoAccess

router = Router()

TAKEN_AWAY = ("repository.archived", "repository.deleted", "installation_repositories.removed", "installation.deleted")
MOVED_OR_BACK = (
    "repository.renamed",
    "repository.transferred",
    "repository.unarchived",
    "installation_repositories.added",
    "installation.unsuspend",
)


@router.on(*TAKEN_AWAY, *MOVED_OR_BACK)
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
    for repository in {task.subject.repository for task in affected if task.subject.repository}:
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
