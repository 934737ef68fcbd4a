"""Checking a change by code: the guards, and the repository's tests."""

import re
from dataclasses import replace

from autodev.agents.guards import Violation, check_diff, counted_lines
from autodev.agents.workspace import Checkout
from autodev.handlers.steps.agent import test_command
from autodev.handlers.steps.run import Run
from autodev.handlers.views import reasons
from autodev.handlers.work import Cursor, TestRun

_CONFLICT_MARKER = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)
OUTPUT_CHARS = 8000


async def violations(run: Run, cursor: Cursor, checkout: Checkout) -> list[Violation]:
    """The guards see AutoDev's own cumulative diff: neither the base's commits nor people's."""
    work, rules = run.work, run.rules
    assert work.plan
    await run.destination.fetch(work.own.since)
    own = work.own
    if cursor.merge and own.since == work.base:
        own = own.closed({}, since=cursor.merge)
    elif cursor.merge:
        own = own.closed(
            counted_lines(await checkout.mirror.diff(own.since, cursor.start), rules), since=checkout.origin
        )
    diff = await checkout.diff(own.since)
    if work.undo:  # A revert is as large as what it undoes.
        rules = replace(rules, max_files=10**6, max_diff_lines=10**6, plan_files_only=False)
    planned = [*work.plan.files, *(amendment.path for amendment in work.amendments), *checkout.conflicts]
    unresolved = [path for path in checkout.conflicts if _is_unresolved(checkout, path)]
    return [
        *(Violation("conflict", path, reasons.unresolved(path)) for path in unresolved),
        *check_diff(diff, rules, planned=planned, earlier=own.earlier),
    ]


def _is_unresolved(checkout: Checkout, path: str) -> bool:
    file = checkout.path / path
    return (
        not file.is_symlink() and file.is_file() and bool(_CONFLICT_MARKER.search(checkout.resolve(path).read_bytes()))
    )


async def run_tests(run: Run, checkout: Checkout) -> TestRun:
    """If they fail they are run on the base too, which leaves the checkout there."""
    sandbox, seconds = run.shop.sandbox, run.shop.settings.test_seconds
    command = await test_command(run)
    if command is None or not sandbox.executes:
        return TestRun(command=command, not_run=reasons.NO_TEST_COMMAND if sandbox.executes else reasons.NO_SANDBOX)
    run.shop.progress(f"tests: {command}")
    result = await sandbox.run(checkout, command, timeout=seconds, max_output=OUTPUT_CHARS)
    if result.exit_code == 0:
        return TestRun(command=command, passed=True)
    base = await run.checkout((run.work.cursor and run.work.cursor.merge) or run.work.base)
    on_base = await sandbox.run(base, command, timeout=seconds)
    return TestRun(command=command, pass_on_base=on_base.exit_code == 0, output=result.output)
