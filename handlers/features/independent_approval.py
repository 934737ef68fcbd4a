"""Set the status `autodev/approval`: somebody other than whoever asked for the change must approve it."""

from autodev.app import Context, Router
from autodev.app.core.errors import ConfigError, Ignored
from autodev.app.core.task import Task
from autodev.app.github.models import Pull, queued_for
from autodev.handlers.destinations.github import approvers
from autodev.handlers.pipeline.lookup import branch_link, own_tasks, task_of_pull
from autodev.handlers.pipeline.per_repository import dictated_by
from autodev.handlers.pipeline.starting import config_of
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.verdict import APPROVAL_CONTEXT

router = Router()

NOT_OURS = ("success", "Not AutoDev's pull request")
APPROVED = ("success", "Approved by somebody other than the requester")
WAITING = ("pending", "This commit needs the approval of a writer other than the requester")
QUEUED = ("success", "Checked before it entered the merge queue")


async def _configured(ctx: Context) -> bool | None:
    try:
        return (await config_of(ctx.service, ctx.repo)).config.independent_approval
    except ConfigError as error:  # If the status is required, a slip elsewhere in the file must not block every merge.
        return b"independent" in error.content.lower() or None


async def _is_required(ctx: Context, branch: str) -> bool:
    return APPROVAL_CONTEXT in map(str.lower, await ctx.repo.ci.required(branch))


async def _repair_in_place(ctx: Context) -> Task | None:
    """The task that has pushed to this pull request of somebody else's."""
    tasks = await own_tasks(ctx.service, ctx.subject)
    return next((task for task in tasks if (data := TaskData.of(task)).on_foreign_branch and data.pushed), None)


@router.on(
    "pull_request.opened",
    "pull_request.reopened",
    "pull_request.synchronize",
    "pull_request.edited",
    "pull_request_review.submitted",
    "pull_request_review.dismissed",
)
async def demand_approval(ctx: Context) -> None:
    if ctx.payload["action"] == "edited" and "base" not in ctx.payload.get("changes", {}):
        raise Ignored
    if ctx.payload["sender"]["login"] != (await ctx.repo.identity()).login:
        wanted = await _configured(ctx)
    else:  # For AutoDev's own pushes, the task has the configuration at hand.
        task = None if "review" in ctx.payload else await task_of_pull(ctx) or await _repair_in_place(ctx)
        wanted = task is not None and TaskData.of(task).config.independent_approval
    if wanted is None:
        pull = Pull.model_validate(ctx.payload["pull_request"])
        wanted = await ctx.repo.ci.needs_review(pull) or await _is_required(ctx, pull.base.ref)
    if not wanted:
        raise Ignored
    pull = await ctx.repo.pulls.get(ctx.number)
    await ctx.repo.checks.set_status(pull.head.sha, APPROVAL_CONTEXT, *await _status(ctx, pull))


async def _status(ctx: Context, pull: Pull) -> tuple[str, str]:
    tasks, ref = ctx.service.tasks, ctx.repo.ref
    # A status belongs to a commit, so a person's own pull request of AutoDev's commit must not turn it green.
    ours = await tasks.about(branch_link(ctx, pull)) or await tasks.about(ref.link("commit", pull.head.sha))
    ours += filter(None, [await _repair_in_place(ctx)])
    directors = {person.lower() for task in ours for person in TaskData.of(task).review.dictated_by}
    if not ours and pull.head.repository_id == ref.id:
        directors = {person.lower() for person in await dictated_by(ctx.service, ref, pull.head.ref)}
    requesters = directors | {
        person.lower() for task in ours if TaskData.of(task).pushed for person in await tasks.requesters(task)
    }
    if not requesters:
        return WAITING if pull.user.login == (await ctx.repo.identity()).login else NOT_OURS
    for login, review in approvers(await ctx.repo.pulls.reviews(pull.number)).items():
        if login.lower() not in requesters and review.commit_id == pull.head.sha and await ctx.repo.can_write(login):
            return APPROVED
    return WAITING


@router.on("check_suite.requested")
async def pass_merge_group(ctx: Context) -> None:
    suite = ctx.payload["check_suite"]
    if not (branch := queued_for(suite.get("head_branch"))):
        raise Ignored
    wanted = await _configured(ctx)
    if wanted is None:
        wanted = await ctx.repo.ci.requires_review(branch) or await _is_required(ctx, branch)
    if not wanted:
        raise Ignored
    await ctx.repo.checks.set_status(suite["head_sha"], APPROVAL_CONTEXT, *QUEUED)
