"""Which test files to run again, on another version, for the files that a change touches."""

import posixpath
from collections.abc import Collection, Iterable

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.comparison import Comparison
from autodev.agents.evidence.layout import container, has_outline, is_support_file, on_test_side
from autodev.agents.evidence.product import mentions, stem
from autodev.agents.evidence.results import Suite
from autodev.agents.evidence.runner import Runner


async def cut_to_users(
    runner: Runner, suite: Suite, commit: str, paths: Collection[str], more: Iterable[str] = ()
) -> Suite | None:
    """A suite cut down to the tests among these files, those that name the others, and `more`. None for no test.

    It stays as it is if a file is named by no test, or by a helper, since then any test may use it.
    """
    chosen, support = {*more, *runner.test_files.intersection(paths)}, set(paths) - runner.test_files
    folders = set(map(posixpath.dirname, runner.test_files)) if support else set()
    names = {path: [stem(path)] for path in support}
    for path in support:
        if not has_outline(path) and (folder := posixpath.dirname(path)) not in folders:
            names[path].append(posixpath.basename(folder))  # Tests may read all that is in it.
    named = await mentions(runner.mirror, commit, (name for each in names.values() for name in each))
    for path in support:
        users = {user for name in names[path] for user in named[name]} - {path}
        users = on_test_side(users, runner.files)
        if is_support_file(path) or not users or not users <= runner.test_files:
            return suite
        chosen |= users
    own = sorted(path for path in chosen if not suite.folder or path.startswith(f"{suite.folder}/"))
    return None if not own else part if (part := suite.cut_to(own)).only else suite


async def likely_proofs(runner: Runner, change: ChangedFiles, commit: str, compared: Comparison) -> Suite | None:
    """The part of a suite that may hold a proof: tests that changed, that use changed data, or that were red."""
    before, after = compared.base.tests if compared.base else {}, compared.head.tests
    fresh = [test for test, outcome in after.items() if outcome == "passed" and before.get(test) != "passed"]
    homes = set(map(container, fresh))
    changed = [path for path in change.after if path in change.tests]
    # Where ids name a package or a class, only a changed file leads to a test.
    unplaced = [test for test in fresh if container(test) not in runner.files]
    if not (before and after) or any(test in before or not changed for test in unplaced):
        return compared.suite
    if runner.test_files.intersection(changed):  # A helper that changed with them is there for their sake.
        changed = [path for path in changed if path in runner.test_files or not has_outline(path)]
    return await cut_to_users(runner, compared.suite, commit, changed, homes.intersection(runner.files))
