"""What starts a verification: `/autodev verify`, a push and a re-run. And its check run, also in a merge queue."""

from dataclasses import replace
from functools import partial

from autodev.app import Context, Router
from autodev.app.core.errors import ConfigError, Ignored
from autodev.app.core.task import ENDED, Reason, State, Subject, Task
from autodev.app.framework.context import as_reply, give
from autodev.app.framework.ignoring import ignore_if_refused
from autodev.app.framework.steps import Publication
from autodev.app.github.models import Pull, queued_for
from autodev.handlers.features.verify import steps, wording
from autodev.handlers.features.verify.data import VERIFY, Standing, VerifyConfig, VerifyData, standing_of
from autodev.handlers.pipeline import kinds, stale_reads
from autodev.handlers.pipeline.command_support import authorise_command, require_open_pull
from autodev.handlers.pipeline.context import run_step
from autodev.handlers.pipeline.lookup import branch_link
from autodev.handlers.pipeline.starting import Authorisation, TaskRequest, config_of, require_writer, start_task
from autodev.handlers.task.config.model import ConfigKeys
from autodev.handlers.task.data import BY_CONFIGURATION, AuthorisedRequest, TaskData
from autodev.handlers.task.endings import ReasonCode
from autodev.handlers.views.verdict import CHECK

router = Router()


@router.command("verify", role="write")
async def verify(ctx: Context, arguments: str) -> str | None:
    """Check what this pull request's tests prove, now and at each push. It calls no model."""
    allowed, pull = await authorise_command(ctx), await require_open_pull(ctx)
    if await _has_own_evidence(ctx, pull):
        return wording.OWN_PULL
    standing = standing_of(pull, pull.user.login, pusher_writes=await ctx.repo.can_write(pull.user.login))
    # The writer vouches for this commit, and for no later one.
    standing = "contributor" if standing == "stranger" else standing
    await _start(ctx, pull, allowed, ctx.invocation.cause, standing, await _latest(ctx))
    return None


@router.on("pull_request.opened", "pull_request.reopened", "pull_request.synchronize", "pull_request.edited")
async def pushed(ctx: Context) -> None:
    """Verify a new head, or the same one against a new base, if the configuration or an earlier command asks."""
    if ctx.payload["action"] == "edited" and "base" not in ctx.payload.get("changes", {}):
        raise Ignored
    told = Pull.model_validate(ctx.payload["pull_request"])
    if await _has_own_evidence(ctx, told):
        raise Ignored
    last = await _latest(ctx)
    try:
        effective = await config_of(ctx.service, ctx.repo)
    except ConfigError as error:
        if last or VERIFY.encode() in error.content.lower():
            report = wording.bad_config(str(error))
            await ctx.repo.checks.keep_run(told.head.sha, CHECK, _key(told.number, "config"), report, may_exist=True)
        raise Ignored(str(error)) from None
    if not (last or effective.config.feature(VerifyConfig).verify == "all"):
        raise Ignored
    pull = await ctx.repo.pulls.get(ctx.number)
    if pull.head.sha == ctx.payload.get("before") or (pull.state, pull.base.ref) != (told.state, told.base.ref):
        stale_reads.wait_for_github(ctx, VERIFY)
    if pull.state != "open" or pull.head.sha != told.head.sha or (last and _covers(last, pull)):
        raise Ignored(wording.NOTHING_TO_VERIFY)
    pusher = ctx.payload["sender"]["login"]
    standing = standing_of(pull, pusher, pusher_writes=bool(ctx.sender) and await ctx.repo.can_write(pusher))
    await _start(ctx, pull, Authorisation(BY_CONFIGURATION, effective), f"{VERIFY}:{ctx.delivery_id}", standing, last)


async def _has_own_evidence(ctx: Context, pull: Pull) -> bool:
    """Whether a task that opened the pull request still watches it, and so posts the same check."""
    tasks = await ctx.service.tasks.about(branch_link(ctx, pull))
    return any(task.state.live for task in tasks) and pull.user.login == (await ctx.repo.identity()).login


async def _latest(ctx: Context) -> Task | None:
    return next((task for task in await ctx.service.tasks.about(ctx.subject.key) if task.kind == VERIFY), None)


def _covers(task: Task, pull: Pull) -> bool:
    """Whether the task has verified the pull request as it is now, or is about to."""
    branch = TaskData.of(task).branch
    same = (branch.head, branch.base_name) == (pull.head.sha, pull.base.ref)
    return same and (task.state.live or task.state == State.COMPLETED)


async def _start(
    ctx: Context, pull: Pull, allowed: Authorisation, cause: str, standing: Standing, last: Task | None
) -> None:
    """Put a new verification in the place of the last. It keeps those approvals that are tied to content."""
    earlier = TaskData.of(last) if last else None
    if earlier and earlier.feature(VerifyData).cause == cause:
        return
    if last and last.state.live:
        await ctx.service.tasks.end(last, State.CANCELLED, Reason(ReasonCode.CALLED_OFF, wording.REPLACED))
        await steps.leave_queue(ctx.service, last)  # Or pushing again and again would keep its turn for ever.

    def prepare(data: TaskData) -> None:
        data.branch.head, data.branch.base_name = pull.head.sha, pull.base.ref
        data.features[VERIFY] = VerifyData(cause=cause, standing=standing)
        if earlier:
            data.setup.approved, data.setup.commit = earlier.setup.approved, earlier.setup.commit
            data.governance.accepted_weakenings = earlier.governance.accepted_weakenings

    text = AuthorisedRequest(title=pull.title)
    request = TaskRequest(VERIFY, ctx.subject, allowed, cause, text, pull.base.private, prepare=prepare)
    await start_task(ctx.service, request)


def _key(number: int | None, which: str) -> str:
    """Names a check run. A click on one from a fork says nothing else of its pull request."""
    return f"{VERIFY}/{number}/{which}"


@router.on("check_run.requested_action", "check_run.rerequested")
async def clicked(ctx: Context) -> None:
    """The button approves the version that it names. A re-run counts only on the present head."""
    check = ctx.payload["check_run"]
    kind, number = f"{check.get('external_id')}/".split("/")[:2]
    if not (kind == VERIFY and number.isdecimal()):
        raise Ignored
    person = await require_writer(ctx)
    version = ctx.payload.get("requested_action", {}).get("identifier", "")
    if not version and (await ctx.repo.pulls.get(int(number))).head.sha != check["head_sha"]:
        raise Ignored(wording.NOTHING_TO_VERIFY)
    subject, cause = Subject.issue(ctx.repo.ref, int(number)), f"click:{ctx.delivery_id}"
    giving = give(ctx.service, person, subject, "approve" if version else VERIFY, version, cause=cause)
    if refusal := await as_reply(ctx.service, giving):
        await ctx.repo.comments.once(int(number), cause, refusal)
        ignore_if_refused(refusal)


@router.on("check_suite.requested")
async def pass_merge_group(ctx: Context) -> None:
    """A required check must also report on the queue's own commit, which only checked pull requests reach."""
    suite = ctx.payload["check_suite"]
    if not (branch := queued_for(suite.get("head_branch"))):
        raise Ignored
    try:
        wanted = (await config_of(ctx.service, ctx.repo)).config.feature(VerifyConfig).verify == "all"
    except ConfigError:
        wanted = False
    if not (wanted or CHECK in await ctx.repo.ci.required(branch)):
        raise Ignored
    await ctx.repo.checks.keep_run(suite["head_sha"], CHECK, "merge-queue", wording.IN_QUEUE, may_exist=True)


async def publish(publication: Publication) -> None:
    task, data = publication.task, TaskData.of(publication.task)
    assert task.subject.repository
    checks = publication.service.github.repository(task.subject.repository).checks
    key = _key(task.subject.number, f"{task.id}/{task.run}/{data.feature(VerifyData).round}")
    report = wording.report(task, data.redacted(publication.service.redact))

    async def write(unfinished: list[str] | None) -> list[str] | None:
        if unfinished and unfinished[1] != key:
            await checks.keep_run(unfinished[0], CHECK, unfinished[1], wording.LEFT, may_exist=True)
        await checks.keep_run(data.branch.head, CHECK, key, report, may_exist=True)
        return None if report.conclusion else [data.branch.head, key]

    await publication.show("check", [key, report], write)


_STEPS = {State.RUNNING: steps.verify_head, State.PAUSED: steps.wait_for_writer, **dict.fromkeys(ENDED, steps.clean_up)}
_KIND = replace(
    kinds.single_step_kind(VERIFY, steps.verify_head, publish),
    steps={state: partial(run_step, step) for state, step in _STEPS.items()},
    discard=steps.release,
)
router.supply(_KIND, ConfigKeys(VerifyConfig))
