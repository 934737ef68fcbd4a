"""A back-test's steps. Each tries one commit, or starts or grades one case, so that little is ever done again."""

import json

from autodev.agents.workspace import GitError
from autodev.app.core.spending import owner_account
from autodev.app.core.task import AuditEvent, Outcome, State, Subject
from autodev.app.framework.steps import Publication
from autodev.handlers.features.backtest.cases import OVER, patch_of
from autodev.handlers.features.backtest.data import CASE, OUT_OF_BUDGET, Backtest, Case, Replay, case_key, ending_of
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.grading import CaseStatus, Grader, Required, Ungradable
from autodev.handlers.pipeline.past_fixes import PastFix, recent_commits
from autodev.handlers.pipeline.request import as_typed
from autodev.handlers.pipeline.starting import Authorisation, TaskRequest, start_task
from autodev.handlers.task.budget import Cap
from autodev.handlers.task.config.model import EffectiveConfig
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.decisions import WATCH_SECONDS

DEPTH = 200
# Commits whose tests are run, for each case that is wanted. Where the tests do not work, that ends the search.
TRIES_PER_CASE = 5


async def run_backtest(ctx: StepContext) -> Outcome:
    backtest = ctx.data.feature(Backtest)
    if backtest.searching:
        await _search(ctx, backtest)
        return ctx.go(State.RUNNING)
    if (case := next((case for case in backtest.cases if case.status is None), None)) is None:
        return ctx.go(State.COMPLETED, backtest.score)
    if case.task_id is None:
        await _start(ctx, backtest, case)
    elif not (task := await ctx.service.tasks.get(case.task_id)).state.live:
        ending = ending_of(task, TaskData.of(task), short=case.short)
        graded = ending.status == CaseStatus.TO_GRADE
        case.status, case.reason = await _grade(ctx, case, await patch_of(ctx.service, task)) if graded else ending[:2]
        ctx.events.append(AuditEvent(f"Case {case.commit[:7]}: {case.status}"))
        if ending.stop:
            return ctx.go(ending.stop[0], f"{backtest.score} {ending.stop[1]}")
        return ctx.go(State.RUNNING)
    return ctx.go(State.RUNNING, wait=WATCH_SECONDS)  # The case's end wakes it.


def _grader(ctx: StepContext) -> Grader:
    runtime, seconds = ctx.runtime, ctx.runtime.settings.test_seconds
    return Grader(runtime.workspaces, runtime.environments, ctx.data.config, ctx.task.id, seconds, runtime.progress)


async def _search(ctx: StepContext, backtest: Backtest) -> None:
    """Go back through the history as far as the next commit whose tests have to be run."""
    if not ctx.data.branch.base:
        await ctx.find_base()
    [head] = await ctx.destination.fetch(ctx.data.branch.base)
    # Set-up has a network and credentials, so it never runs on a commit from the middle of a merged branch.
    main_line = await ctx.mirror.ancestry(head, DEPTH + 1)
    for fix in (await recent_commits(_grader(ctx), ctx.mirror, head, DEPTH))[backtest.looked_at :]:
        backtest.looked_at += 1
        if fix.parent in main_line and await fix.is_candidate(ctx.rules):
            await _try(ctx, backtest, fix)
            if len(backtest.cases) < backtest.most_cases and backtest.tried < TRIES_PER_CASE * backtest.most_cases:
                return
            break
    if not backtest.cases:
        limits = f"{ctx.rules.max_files} files and {ctx.rules.max_diff_lines} lines"
        none = f"None of the last {backtest.looked_at} commits is a fix within {limits} that its own tests prove."
        raise StopStep(State.FAILED, f"{none} {backtest.left_out}".strip())
    backtest.searching = False
    for last, case in zip([None, *backtest.cases], backtest.cases, strict=False):
        case.lineage = last.lineage if last and await ctx.mirror.is_ancestor(last.parent, case.parent) else case.parent


async def _try(ctx: StepContext, backtest: Backtest, fix: PastFix) -> None:
    backtest.tried += 1
    try:
        _, required = await fix.criteria()
    except (Ungradable, GitError) as error:
        backtest.left_out = ctx.service.redact(f"Left out {fix.commit[:7]}: {error}.")
        ctx.events.append(AuditEvent(backtest.left_out))
        return
    tests = json.dumps([sorted(required.to_pass), sorted(required.to_keep)])
    await ctx.storage.put_blob(f"required/{fix.commit}", tests.encode())
    backtest.cases.insert(0, Case(commit=fix.commit, parent=fix.parent, message=ctx.service.redact(fix.message)))


async def _start(ctx: StepContext, backtest: Backtest, case: Case) -> None:
    """Start the case's task. Its calls are charged to the back-test's account too, where the budget is the cap."""
    task, left = ctx.task, backtest.budget_usd - await ctx.storage.spent()
    if left <= 0:
        raise StopStep(State.COMPLETED, f"{backtest.score} {OUT_OF_BUDGET}")

    def prepare(data: TaskData) -> None:
        data.features[Replay.key] = Replay(base=case.parent, mirror=f"backtest-{task.id}-{case.lineage[:12]}")
        data.setup.policy = "never"
        data.terms.approval, data.terms.unattended, data.terms.pushes = "never", True, False
        data.terms.backtest = Cap("backtest", owner_account(task.id), backtest.budget_usd)

    config = ctx.data.config.model_copy(update={"dry_run": False})
    allowed = Authorisation(task.authorised_by, EffectiveConfig(config, {}, []))
    subject, asked = Subject(case_key(task.id, case), task.subject.repository), as_typed(case.message)
    wanted = TaskRequest(CASE, subject, allowed, subject.key, asked, parent=task.id, prepare=prepare)
    started = await start_task(ctx.service, wanted)
    assert started
    case.task_id, case.short = started.id, left < ctx.runtime.settings.max_cost_usd


async def _grade(ctx: StepContext, case: Case, patch: bytes) -> tuple[CaseStatus, str]:
    await ctx.destination.fetch(case.commit)
    grader, tests = _grader(ctx), await ctx.storage.blob(f"required/{case.commit}")
    assert tests
    try:
        hidden = await PastFix(grader, ctx.mirror, case.commit, case.parent, case.message).hidden_tests()
        return await grader.grade(hidden, Required(*map(frozenset, json.loads(tests))), patch)
    except (Ungradable, GitError) as error:
        return CaseStatus.NOT_GRADED, ctx.service.redact(f"Tests: {error}.")


async def end_cases(publication: Publication) -> None:
    """End an ended back-test's case. A step would have to wait for a worker, while that very case goes on spending."""
    backtest, tasks = publication.task, publication.service.tasks
    for case in [] if backtest.state.live else TaskData.of(backtest).feature(Backtest).cases:
        for task in await tasks.about(case_key(backtest.id, case)):
            if task.state.live:
                await tasks.end(task, State.CANCELLED, OVER)


async def end_backtest(ctx: StepContext) -> Outcome:
    """Drop the grader's checkout, which holds nobody's work."""
    await ctx.runtime.workspaces.remove(ctx.task.id)
    return ctx.go(ctx.task.state, wait=None)
