"""Finds the past fixes that a back-test can replay: small commits whose own tests prove them."""

from dataclasses import dataclass

from autodev.agents.evidence.change import read_change
from autodev.agents.evidence.versions import lay_tests_over
from autodev.agents.guards import Rules, counted_lines
from autodev.agents.workspace import Mirror
from autodev.handlers.pipeline.grading import Grader, GradingCriteria, HiddenTests, observed


@dataclass
class PastFix:
    """A commit that may be a case. Its message is the request, and its tests grade the answer."""

    grader: Grader
    mirror: Mirror
    commit: str
    parent: str
    message: str
    _criteria: GradingCriteria | None = None

    async def is_candidate(self, rules: Rules) -> bool:
        """Whether it changes both code and tests, and no more of them than AutoDev may."""
        lines = counted_lines(await self.mirror.diff(self.parent, self.commit), rules)
        if not self.message or len(lines) > rules.max_files or sum(lines.values()) > rules.max_diff_lines:
            return False
        change = await read_change(self.mirror, self.parent, self.commit, [])
        tests = await lay_tests_over(self.mirror, self.parent, change)
        return tests not in (await self.mirror.tree(self.parent), await self.mirror.tree(self.commit))

    async def hidden_tests(self) -> HiddenTests:
        diff = await self.mirror.diff(self.parent, self.commit)
        changed = [path for file in diff.files for path in file.paths]
        return await self.grader.prepare(self.mirror, self.parent, self.commit, changed)

    async def criteria(self) -> GradingCriteria:
        """The tests that tell the fix from its parent. Raises `Ungradable` if there are none."""
        if self._criteria is None:
            grader, hidden = self.grader, await self.hidden_tests()
            after, before = await grader.run_tests(hidden, self.commit), await grader.run_tests(hidden, self.parent)
            observed(before, after)  # A commit that fixes nothing needs no third run.
            again = await grader.run_tests(hidden, self.parent)  # A flaky test can look fixed.
            before = {**before, **{test: outcome for test, outcome in again.items() if outcome == "passed"}}
            self._criteria = hidden, observed(before, after)
        return self._criteria


async def recent_commits(grader: Grader, mirror: Mirror, head: str, depth: int) -> list[PastFix]:
    """The last commits that have one parent, newest first."""
    one_parent = ("--min-parents=1", "--max-parents=1", "--date-order", f"--max-count={depth}")
    log = await mirror.git.text("log", "-z", *one_parent, "--format=%H %P %B", head, "--")
    entries = (entry.split(" ", 2) for entry in log.split("\0")[:-1])
    return [PastFix(grader, mirror, commit, parent, message.strip()) for commit, parent, message in entries]
