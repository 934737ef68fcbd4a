"""NEW, for a repair: find what is wrong with somebody else's pull request, and how a change can reach it."""

from autodev.app.core.task import Outcome, State
from autodev.app.github.models import Pull
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.steps.ci import failed_on, verdict_on
from autodev.handlers.pipeline.steps.deliver import is_guarded
from autodev.handlers.pipeline.steps.plan import begin, fixed_plan
from autodev.handlers.pipeline.steps.watch import take_messages
from autodev.handlers.pipeline.threads import threads_meant
from autodev.handlers.task import decisions
from autodev.handlers.task.change import Purpose
from autodev.handlers.task.data import BY_CONFIGURATION
from autodev.handlers.task.foreign import ForeignPull, Route, is_forked, route_for
from autodev.handlers.task.hearing import THREAD
from autodev.handlers.task.verdict import FIRST_CHECK, CiState, CiVerdict
from autodev.handlers.views import foreign as view
from autodev.handlers.views import reasons
from autodev.handlers.views.markdown import joined


async def plan_repair(ctx: StepContext) -> Outcome:
    assert ctx.repo and ctx.task.subject.number
    pull, settings = await ctx.repo.pulls.get(ctx.task.subject.number), ctx.runtime.settings
    await begin(ctx, base_branch=pull.base.ref if is_forked(pull) else pull.head.ref)
    await take_messages(ctx)
    data, waited = ctx.data, ctx.now - ctx.task.started_at
    said = [piece.text for piece in data.review.feedback if not piece.id.startswith(THREAD)]
    wanted = data.request.instruction = joined(data.request.instruction, *said)
    threads = [piece for piece in data.review.feedback if piece.id.startswith(THREAD)]
    if wanted or data.terms.thread:  # The label, and a bare `/autodev fix`, are about CI alone.
        threads += await threads_meant(ctx.repo, pull.number, data.config, data.terms.thread)
    data.review.feedback, data.ci.fix_forced = list({piece.id: piece for piece in threads}.values()), False
    data.heard_in(threads)
    data.run.work_requested |= ctx.task.authorised_by != BY_CONFIGURATION
    data.notes = [note for note in data.notes if note != view.WAITING_FOR_CI]
    foreign = await _stand_on(ctx, pull)
    verdict = await verdict_on(ctx, data.branch.head)
    if not (verdict.failures or wanted or threads):
        patience = {
            CiState.PENDING: settings.ci_timeout_seconds,
            CiState.NONE: FIRST_CHECK * settings.ci_settle_seconds,
        }
        if waited < patience.get(verdict.status, 0):
            data.notes.append(view.WAITING_FOR_CI)
            return ctx.go(State.NEW, wait=settings.ci_poll_seconds)
        return ctx.go(State.COMPLETED, reasons.NOTHING_TO_REPAIR)
    if not data.run.work_requested:
        anyway = {check.name for check in await failed_on(ctx, foreign.fork_point)}
        if all(check.name in anyway for check in verdict.failures):
            return ctx.go(State.COMPLETED, view.RED_ON_BASE)
    data.ci.verdict = CiVerdict(status=CiState.FAILED, checks=verdict.failures)
    # After a fix for CI, the threads get a revision of their own. Suggestions are made only once.
    mends_ci = verdict.failures and not (threads and foreign.route == Route.SUGGEST)
    data.work.first_purpose = Purpose.FIX if mends_ci else Purpose.CODE
    summary, done = reasons.repair_plan(pull.number, verdict)
    files = [file.path for file in (await ctx.mirror.diff(foreign.fork_point, data.branch.head)).files]
    data.plan = fixed_plan(summary, done, joined(wanted, view.KEEP_UPDATE * foreign.is_update), files)
    return ctx.go(State.PLANNING_DONE)


async def _stand_on(ctx: StepContext, pull: Pull) -> ForeignPull:
    """Start from the pull request's head, and choose the route."""
    data, branch, task = ctx.data, ctx.data.branch, ctx.task
    ref = f"refs/pull/{pull.number}/head" if is_forked(pull) else f"refs/heads/{pull.head.ref}"
    target, head = await ctx.destination.fetch(f"refs/heads/{pull.base.ref}", ref)
    if (fork_point := await ctx.mirror.merge_base(target, head)) is None:
        raise StopStep(State.FAILED, reasons.UNRELATED)
    route = route_for(pull, task.authorised_by, guarded=not is_forked(pull) and await is_guarded(ctx, pull))
    data.foreign = ForeignPull(number=pull.number, author=pull.user.login, route=route, fork_point=fork_point)
    own = decisions.branch_name(pull.number, data.request.title, task.id, task.run)
    branch.name = pull.head.ref if route == Route.PUSH else own
    branch.base_name = pull.head.ref if route == Route.PULL else pull.base.ref
    ctx.begin_at(head)
    return data.foreign
