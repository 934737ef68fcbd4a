"""Reads CI's verdict, works out which failures the change caused, and runs flaky jobs again."""

import tempfile
from pathlib import Path

from autodev.handlers.destinations.ci import GitHubCi
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.task.blame import Blame, blame
from autodev.handlers.task.data import REPAIR
from autodev.handlers.task.decisions import PullSnapshot
from autodev.handlers.task.verdict import Check, CheckResult, CiState, CiVerdict
from autodev.handlers.views import reasons

RESULTS = {
    Blame.BASE: CheckResult.AS_ON_BASE,
    Blame.FLAKY: CheckResult.FLAKY,
    Blame.INFRASTRUCTURE: CheckResult.INFRASTRUCTURE,
}


def ci_of(ctx: StepContext) -> GitHubCi:
    assert ctx.repo
    data = ctx.data
    return GitHubCi(ctx.repo, data.branch.base_name, data.config.ignore_checks, ctx.runtime.settings.ci_settle_seconds)


async def read_verdict(ctx: StepContext, snapshot: PullSnapshot) -> CiVerdict:
    """What CI says of the head. Where there is no CI, the sandbox's test run stands in."""
    data, verdict = ctx.data, CiVerdict(status=CiState.NONE)
    assert data.proof
    if data.ci.ejected:
        return data.ci.ejected
    if ctx.github:
        if data.pause:  # One cure for stuck CI is to ignore the check.
            await ctx.reread("ignore_checks")
        verdict = await ci_of(ctx).verdict(snapshot.head, ctx.now - data.ci.since, draft=snapshot.draft)
    evidence = data.proof.evidence
    if verdict.status == CiState.FAILED:
        if data.ci.fix_forced:
            data.run.blame = dict.fromkeys((check.key for check in verdict.failures), Blame.OURS)
        verdict = await _own_failures(ctx, verdict)
    elif verdict.status == CiState.NONE and (evidence.broken or evidence.new_failing):
        verdict = CiVerdict(
            status=CiState.FAILED, checks=[Check(name=name, result=CheckResult.FAILED) for name in data.proof.suites]
        )
    data.ci.fix_forced &= verdict.status == CiState.PENDING
    return verdict


async def read_ejection(ctx: StepContext) -> None:
    """Find out why the merge queue dropped the pull request."""
    data = ctx.data
    assert data.pull
    data.ci.ejected = None
    if failed := await ci_of(ctx).failed_in_merge_queue(data.pull.number):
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
    if rerun and again and Blame.OURS not in blamed.values() and await ci_of(ctx).rerun(again):
        data.ci.since = ctx.now
        return CiVerdict(status=CiState.PENDING)
    checks = [
        Check(name=check.name, result=RESULTS[blamed[check.key]])
        if check.result == CheckResult.FAILED and blamed[check.key] in RESULTS
        else check
        for check in verdict.checks
    ]
    rest = CiVerdict(status=CiState.FAILED, checks=checks)
    return (
        rest
        if rest.failures
        else CiVerdict(status=CiState.PENDING if rest.needs_person else CiState.NONE, checks=checks)
    )


async def _assign_blame(ctx: StepContext, failures: list[Check]) -> None:
    if not failures:
        return
    data = ctx.data
    # A repair or a job is there to mend what fails on its base, so that excuses nothing.
    on_base = [] if ctx.task.kind == REPAIR or data.terms.is_job else await ci_of(ctx).failed_on(data.branch.base)
    for check in failures:
        twin = next((other for other in on_base if other.name == check.name), None)
        data.run.blame[check.key] = blame(
            await _log(ctx, check),
            base_log=await _log(ctx, twin) if twin else None,
            evidence=data.proof.evidence if data.proof else None,
        )


async def _log(ctx: StepContext, check: Check) -> str | None:
    with tempfile.TemporaryDirectory(dir=ctx.runtime.workspaces.root) as folder:
        read = await ci_of(ctx).logs([check], Path(folder))
    return read[0].excerpt if read else None
