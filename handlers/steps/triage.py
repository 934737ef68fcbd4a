"""Sorting red CI by blame, and re-running what is nobody's fault."""

import tempfile
from pathlib import Path

from autodev.handlers.blame import Blame, blame
from autodev.handlers.steps.run import Run
from autodev.handlers.verdict import Check, Ci, Result, Verdict
from autodev.handlers.work import REPAIR

RESULTS = {Blame.BASE: Result.AS_ON_BASE, Blame.FLAKY: Result.FLAKY, Blame.INFRASTRUCTURE: Result.INFRASTRUCTURE}


async def triage(run: Run, verdict: Verdict, *, rerun: bool = True) -> Verdict:
    """The verdict with only our own failures still counted as failed."""
    work = run.work
    await _assign_blame(run, [check for check in verdict.failures if check.key not in work.blame])
    blamed = {check.key: work.blame[check.key] for check in verdict.failures}
    again = [check for check in verdict.failures if blamed[check.key] not in (Blame.OURS, Blame.BASE)]
    # A fix would run every job again anyway.
    if rerun and again and Blame.OURS not in blamed.values() and await run.destination.rerun(again):
        work.ci_since = run.now
        return Verdict(status=Ci.PENDING)
    checks = [
        Check(name=check.name, result=RESULTS[blamed[check.key]])
        if check.result == Result.FAILED and blamed[check.key] in RESULTS
        else check
        for check in verdict.checks
    ]
    rest = Verdict(status=Ci.FAILED, checks=checks)
    return rest if rest.failures else Verdict(status=Ci.PENDING if rest.needs_person else Ci.NONE, checks=checks)


async def _assign_blame(run: Run, failures: list[Check]) -> None:
    if not failures:
        return
    work = run.work
    # A repair's base is the very branch whose failures it is to mend.
    on_base = [] if run.task.kind == REPAIR else await run.destination.failed_on(work.base)
    for check in failures:
        twin = next((other for other in on_base if other.name == check.name), None)
        work.blame[check.key] = blame(
            await _log(run, check),
            base_log=await _log(run, twin) if twin else None,
            evidence=work.proof.evidence if work.proof else None,
        )


async def _log(run: Run, check: Check) -> str | None:
    with tempfile.TemporaryDirectory(dir=run.shop.workspaces.root) as folder:
        read = await run.destination.failures(Verdict(status=Ci.FAILED, checks=[check]), Path(folder))
    return read[0].excerpt if read else None
