"""`autodev backtest`: a repository's own past fixes as cases."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from autodev.agents.evidence.change import read_change
from autodev.agents.evidence.versions import lay_tests_over
from autodev.agents.guards import Rules, counted_lines
from autodev.agents.workspace import GitError, Mirror
from autodev.app.cli.terminal import say
from autodev.app.core.errors import SetupError
from autodev.handlers.cli.evaluation.grader import Grader, GradingCriteria, Ungradable, observed
from autodev.handlers.cli.evaluation.results import EvaluationReport
from autodev.handlers.cli.evaluation.runner import Case, CaseRunner, Options, open_runner
from autodev.handlers.cli.local import config_file, require_key
from autodev.handlers.task.settings import BotSettings


@dataclass
class _Fix:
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

    async def criteria(self) -> GradingCriteria:
        if self._criteria is None:
            grader, diff = self.grader, await self.mirror.diff(self.parent, self.commit)
            changed = [path for file in diff.files for path in file.paths]
            hidden = await grader.prepare(self.mirror, self.parent, self.commit, changed)
            after, before = await grader.run_tests(hidden, self.commit), await grader.run_tests(hidden, self.parent)
            observed(before, after)  # A commit that fixes nothing needs no third run.
            again = await grader.run_tests(hidden, self.parent)  # A flaky test can look fixed.
            before = {**before, **{test: outcome for test, outcome in again.items() if outcome == "passed"}}
            self._criteria = hidden, observed(before, after)
        return self._criteria


async def list_fixes(repository: Path, depth: int, options: Options, environ: Mapping[str, str]) -> list[Case]:
    async with open_runner(options, config_file(repository), environ) as runner:
        return await _pick(runner, repository, depth, options.limit)


async def backtest(repository: Path, depth: int, options: Options, environ: Mapping[str, str]) -> EvaluationReport:
    require_key(environ)
    async with open_runner(options, config_file(repository), environ) as runner:
        return await runner.run(await _pick(runner, repository, depth, options.limit))


async def _pick(runner: CaseRunner, repository: Path, depth: int, limit: int | None) -> list[Case]:
    """The newest fixes that their tests prove. They come oldest first, so that each can use the set-up of the last."""
    settings = BotSettings.load(runner.environ)
    if settings.sandbox == "none":
        raise SetupError("A backtest runs the repository's tests, so it needs a sandbox. See `autodev doctor`.")
    rules, cases = runner.grader.config.rules(settings), list[Case]()
    for fix in await _recent(runner, repository, depth):
        case = Case(fix.commit[:12], fix.message, str(repository), fix.parent, fix.criteria)
        if runner.results.of(case.id).finished or (await fix.is_candidate(rules) and await _is_proven(case)):
            cases.append(case)
        if len(cases) == limit:
            break
    if not cases:
        raise SetupError(
            f"None of the last {depth} commits is a fix within {rules.max_files} files and {rules.max_diff_lines} "
            "lines whose tests fail without it and pass with it. Check --test-command, or raise --depth."
        )
    return cases[::-1]


async def _is_proven(case: Case) -> bool:
    say(f"Trying the tests of {case.id} {case.request.splitlines()[0]}")
    try:
        await case.criteria()
    except (Ungradable, GitError) as error:
        say(f"  Left out: {error}.")
        return False
    return True


async def _recent(runner: CaseRunner, repository: Path, depth: int) -> list[_Fix]:
    try:
        mirror, head = await runner.fetch(str(repository), "HEAD")
    except GitError as error:
        raise SetupError(f"Cannot read {repository}: {error}") from error
    one_parent = ("--min-parents=1", "--max-parents=1", "--date-order", f"--max-count={depth}")
    log = await mirror.git.text("log", "-z", *one_parent, "--format=%H %P %B", head, "--")
    entries = (entry.split(" ", 2) for entry in log.split("\0")[:-1])
    return [_Fix(runner.grader, mirror, commit, parent, message.strip()) for commit, parent, message in entries]
