"""Reads CI's verdict and logs, works out which failures the change caused, and runs flaky jobs again."""

import asyncio
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

from autodev.agents.digest import digest
from autodev.agents.roles.fixer import Failure
from autodev.app.github.models import CiFacts
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.task.blame import Blame, blame
from autodev.handlers.task.data import REPAIR
from autodev.handlers.task.decisions import PullSnapshot
from autodev.handlers.task.glancing import TaskGlance
from autodev.handlers.task.verdict import Check, CheckResult, CiState, CiVerdict, judge
from autodev.handlers.views import reasons

MAX_LOGS = 8
RESULTS = {
    Blame.BASE: CheckResult.AS_ON_BASE,
    Blame.FLAKY: CheckResult.FLAKY,
    Blame.INFRASTRUCTURE: CheckResult.INFRASTRUCTURE,
}


async def verdict_on(ctx: StepContext, commit: str, waited: float = math.inf, *, draft: bool = False) -> CiVerdict:
    """What CI says of a commit, whoever is to blame."""
    assert ctx.repo
    return await _judge(ctx, await ctx.repo.ci.facts(commit, ctx.data.branch.base_name), waited, draft=draft)


async def _judge(ctx: StepContext, facts: CiFacts, waited: float, *, draft: bool) -> CiVerdict:
    assert ctx.repo
    own_app = (await ctx.repo.identity()).id
    settle, ignore = ctx.runtime.settings.ci_settle_seconds, ctx.data.config.ignore_checks
    return judge(facts, own_app=own_app, waited=waited, settle=settle, ignore=ignore, draft=draft)


async def failed_on(ctx: StepContext, commit: str) -> list[Check]:
    """The checks that have failed, whatever is still running."""
    return (await verdict_on(ctx, commit)).failures


async def read_verdict(ctx: StepContext, snapshot: PullSnapshot, glance: TaskGlance | None = None) -> CiVerdict:
    """What CI says of the head. Where there is no CI, the sandbox's test run stands in.

    A glance that was taken before, and shows nothing else, is kept for later ones to be compared with.
    """
    data, verdict = ctx.data, CiVerdict(status=CiState.NONE)
    assert data.proof
    data.ci.seen = ""
    if data.ci.ejected:
        return data.ci.ejected
    if ctx.github:
        if data.pause:  # One cure for stuck CI is to ignore the check.
            await ctx.reread("ignore_checks")
        facts = await ctx.github.repo.ci.facts(snapshot.head, data.branch.base_name)
        verdict = await _judge(ctx, facts, ctx.now - data.ci.since, draft=snapshot.draft)
        if glance and glance.matches(data) and glance.is_covered_by(facts):
            data.ci.seen = glance.fingerprint
    if verdict.status == CiState.FAILED:
        if data.ci.fix_forced:
            data.run.blame = dict.fromkeys((check.key for check in verdict.failures), Blame.OURS)
        verdict = await _own_failures(ctx, verdict)
    elif verdict.status == CiState.NONE and data.proof.evidence.failing:
        verdict = CiVerdict(
            status=CiState.FAILED, checks=[Check(name=name, result=CheckResult.FAILED) for name in data.proof.suites]
        )
    data.ci.fix_forced &= verdict.status == CiState.PENDING
    return verdict


async def read_ejection(ctx: StepContext) -> None:
    """Find out why the merge queue dropped the pull request."""
    data = ctx.data
    assert data.pull and ctx.repo
    data.ci.ejected = None
    commit = await ctx.repo.ci.merge_queue_commit(data.pull.number)
    if commit and (failed := await failed_on(ctx, commit)):
        verdict = await _own_failures(ctx, CiVerdict(status=CiState.FAILED, checks=failed), rerun=False)
        if verdict.failures:
            data.ci.ejected = verdict
        else:
            data.notify(f"ejected:{data.branch.head}", reasons.EJECTED_FOR_NOTHING)


async def _own_failures(ctx: StepContext, verdict: CiVerdict, *, rerun: bool = True) -> CiVerdict:
    """The verdict with only our own failures still counted as failed."""
    data = ctx.data
    await _assign_blame(ctx, [check for check in verdict.failures if check.key not in data.run.blame])
    blamed = {check.key: data.run.blame[check.key] for check in verdict.failures}
    again = [check for check in verdict.failures if blamed[check.key] not in (Blame.OURS, Blame.BASE)]
    # A fix would run every job again anyway.
    if rerun and again and Blame.OURS not in blamed.values() and await _rerun(ctx, again):
        data.ci.since = ctx.now
        return CiVerdict(status=CiState.PENDING)
    checks = [
        Check(name=check.name, result=RESULTS[blamed[check.key]])
        if check.result == CheckResult.FAILED and blamed[check.key] in RESULTS
        else check
        for check in verdict.checks
    ]
    rest = CiVerdict(status=CiState.FAILED, checks=checks)
    if rest.failures:
        return rest
    return CiVerdict(status=CiState.PENDING if rest.needs_person else CiState.NONE, checks=checks)


async def _rerun(ctx: StepContext, checks: Sequence[Check]) -> bool:
    """Run the checks' jobs again, unless that was done before or is not permitted."""
    assert ctx.repo
    # GitHub counts the attempts, so a request whose answer was lost is not made twice.
    first_attempts = {check.workflow.id for check in checks if check.workflow and check.workflow.run_attempt == 1}
    return any([await ctx.repo.ci.rerun_failed_jobs(run_id) for run_id in sorted(first_attempts)])


async def _assign_blame(ctx: StepContext, failures: list[Check]) -> None:
    if not failures:
        return
    data = ctx.data
    # A repair or a job is there to mend what fails on its base, so that excuses nothing.
    on_base = [] if ctx.task.kind == REPAIR or data.terms.is_job else await failed_on(ctx, data.branch.base)
    for check in failures:
        twin = next((other for other in on_base if other.name == check.name), None)
        data.run.blame[check.key] = blame(
            await _excerpt(ctx, check),
            base_log=await _excerpt(ctx, twin) if twin else None,
            evidence=data.proof.evidence if data.proof else None,
        )


async def _excerpt(ctx: StepContext, check: Check) -> str | None:
    with tempfile.TemporaryDirectory(dir=ctx.runtime.workspaces.root) as folder:
        failure = await _read_log(ctx, check, Path(folder, "log"))
    return failure.excerpt if failure else None


async def read_logs(ctx: StepContext, checks: Sequence[Check], folder: Path) -> list[Failure]:
    """Save the checks' logs in `folder`, and return an excerpt of each that can be read."""
    reading = (_read_log(ctx, check, folder / f"{n}.log") for n, check in enumerate(checks[:MAX_LOGS]))
    return [failure for failure in await asyncio.gather(*reading) if failure]


async def _read_log(ctx: StepContext, check: Check, log: Path) -> Failure | None:
    if not (ctx.repo and check.run):
        return None
    if check.workflow:
        if not await ctx.repo.ci.download_log(check.workflow, check.run, log):
            return None
    else:
        annotations = await ctx.repo.ci.annotations(check.run)
        if not (annotations or check.run.text.strip() or "\n" in check.run.summary.strip()):
            return None  # A headline such as "Build failed" is nothing to go by.
        log.write_text("\n".join([check.run.summary, check.run.text, *annotations]), errors="replace")
    with log.open("rb") as file:
        excerpt = await asyncio.to_thread(digest, file)
    return Failure(check.name, excerpt, log) if excerpt.strip() else None
