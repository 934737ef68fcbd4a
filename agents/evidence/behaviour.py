"""Run the base's own tests against the head: one that must be edited to stay green shows a change of behaviour."""

import asyncio
from collections.abc import Sequence

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.comparison import Comparison, outcome_of, outcomes, passing, with_lost_tests
from autodev.agents.evidence.edits import only_following_renames
from autodev.agents.evidence.layout import container, identity, is_support_file
from autodev.agents.evidence.proof import failing_by_chance
from autodev.agents.evidence.results import FAILING, MOST_LISTED, Finding, Suite, SuiteRun
from autodev.agents.evidence.runner import Runner, patience
from autodev.agents.evidence.selection import cut_to_users
from autodev.agents.evidence.versions import Versions


async def find_changed_behaviour(
    runner: Runner, versions: Versions, compared: Comparison, edits: Sequence[Finding], *, whole: bool
) -> list[Finding]:
    """With `whole`, all the base's tests run, and not only the edited files: a test may fail only after others."""
    change, suite, base = versions.change, compared.suite, compared.base
    touched = [e.path for e in change.entries if e.path in change.tests and (e.old_mode or is_support_file(e.path))]
    if not (base and touched and change.product):
        compared.old = base
        return []
    part = await cut_to_users(runner, suite, versions.base.commit, touched) if base.tests and not whole else suite
    if not part or (base.finished and "passed" not in outcomes(base, suite).values()):
        return []
    version, limit = await versions.with_old_tests(), patience(base, 60) + compared.head.seconds
    compared.old = run = await runner.run(part, version, limit=limit)
    held = sorted(set(_no_longer_passing(base, suite, part, run)).difference(compared.failing))
    unloadable = [test for test in held if outcome_of(test, run, suite) == "unloadable"]
    # In JavaScript a name that is gone reads as `undefined`, and raises nothing.
    renamed = {identity(edit.test) for edit in edits if edit.kind == "renamed"}
    unloadable += [test for test in held if identity(test) in renamed and "undefined" in run.failure_of(test)]
    if unloadable:
        # A rename must not hide an edit to the helpers or the data that a test uses.
        support = set(touched) - runner.test_files - await asyncio.to_thread(only_following_renames, change)
        if users := await cut_to_users(runner, suite, versions.base.commit, support):
            unloadable = [test for test in unloadable if identity(test)[0] not in ("", *users.only) and users.only]
        compared.unloaded = _following(change, unloadable, edits)
        held = sorted(set(held) - compared.unloaded)
    if held and not run.problem:
        held = sorted(set(held).difference(passing(held, await runner.run(part, version, limit=limit), suite)))
        held = sorted(set(held) - await failing_by_chance(runner, suite, held, [version, versions.base]))
    return [_finding(test, run, edits if at < MOST_LISTED else (), touched) for at, test in enumerate(held)]


def _no_longer_passing(base: SuiteRun, suite: Suite, part: Suite, run: SuiteRun) -> list[str]:
    """The tests that fail in `run` and passed on the base, or may have, if that run never ended."""
    if base.problem == "timed out":
        return [test for test, outcome in outcomes(run, suite).items() if outcome in FAILING]
    before = outcomes(base, suite)
    failing = [test for test, outcome in with_lost_tests(base, run).items() if outcome in FAILING]
    if not run.tests and not run.passed and run.problem != "ran no tests":
        failing = [test for test in before if container(test) in part.only] or list(before)
    return [test for test in failing if before.get(test) == "passed"]


def _following(change: ChangedFiles, tests: Sequence[str], edits: Sequence[Finding]) -> set[str]:
    """Those of the tests that lack a name on the head, and that go on to expect the same under the new one."""
    rewritten = [edit for edit in edits if edit.kind == "edited" and (edit.before or not edit.test)]
    units = {identity(edit.test) for edit in rewritten if edit.test}
    files = {edit.file for edit in rewritten if not edit.test}

    def follows(test: str) -> bool:
        if "::" not in test:  # The whole command.
            return not rewritten
        return identity(test) not in units and not (container(test) in files if identity(test)[0] else files)

    return set(filter(follows, tests))


def _finding(test: str, run: SuiteRun, edits: Sequence[Finding], touched: Sequence[str]) -> Finding:
    """A finding at the edit that keeps the test green: its own, one in its file, or one in a helper or in data."""
    own = [edit for edit in edits if edit.test and identity(edit.test) == identity(test)]
    others = sorted((edit for edit in edits if not edit.test), key=lambda edit: edit.file != container(test))
    home = container(test) if container(test) in touched else touched[0]
    place = [*own, *others, Finding(file=home, line=1, test="", kind="edited", description="")][0]
    failure = "It does not end." if run.problem == "timed out" else run.failure_of(test)
    why = f"`{test}` passes on the base, and fails with the change unless it is edited. {failure}".strip()
    return place.model_copy(update={"test": test, "kind": "behaviour", "description": why})
