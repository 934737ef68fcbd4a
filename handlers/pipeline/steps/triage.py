"""Sorting red CI by blame, and re-running what is nobody's fault."""

import tempfile
from pathlib import Path

from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.task.blame import Blame, blame
from autodev.handlers.task.data import REPAIR
from autodev.handlers.task.verdict import Check, Ci, Result, Verdict

RESULTS = {Blame.BASE: Result.AS_ON_BASE, Blame.FLAKY: Result.FLAKY, Blame.INFRASTRUCTURE: Result.INFRASTRUCTURE}


async def triage(ctx: StepContext, verdict: Verdict, *, rerun: bool = True) -> Verdict:
    """The verdict with only our own failures still counted as failed."""
    data = ctx.data
    await _assign_blame(ctx, [check for check in verdict.failures if check.key not in data.run.blame])
    blamed = {check.key: data.run.blame[check.key] for check in verdict.failures}
    again = [check for check in verdict.failures if blamed[check.key] not in (Blame.OURS, Blame.BASE)]
    # A fix would run every job again anyway.
    if rerun and again and Blame.OURS not in blamed.values() and await ctx.destination.rerun(again):
        data.ci.since = ctx.now
        return Verdict(status=Ci.PENDING)
    checks = [
        Check(name=check.name, result=RESULTS[blamed[check.key]])
        if check.result == Result.FAILED and blamed[check.key] in RESULTS
        else check
        for check in verdict.checks
    ]
    rest = Verdict(status=Ci.FAILED, checks=checks)
    return rest if rest.failures else Verdict(status=Ci.PENDING if rest.needs_person else Ci.NONE, checks=checks)


async def _assign_blame(ctx: StepContext, failures: list[Check]) -> None:
    if not failures:
        return
    data = ctx.data
    # A repair's base is the very branch whose failures it is to mend.
    on_base = [] if ctx.task.kind == REPAIR else await ctx.destination.failed_on(data.branch.base)
    for check in failures:
        twin = next((other for other in on_base if other.name == check.name), None)
        data.run.blame[check.key] = blame(
            await _log(ctx, check),
            base_log=await _log(ctx, twin) if twin else None,
            evidence=data.proof.evidence if data.proof else None,
        )


async def _log(ctx: StepContext, check: Check) -> str | None:
    with tempfile.TemporaryDirectory(dir=ctx.runtime.workspaces.root) as folder:
        read = await ctx.destination.failures(Verdict(status=Ci.FAILED, checks=[check]), Path(folder))
    return read[0].excerpt if read else None
