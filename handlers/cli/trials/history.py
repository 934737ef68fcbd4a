"""`autodev backtest`: a repository's own past fixes as cases."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from autodev.agents.evidence.change import git_of, read_change
from autodev.agents.evidence.overlay import lay_tests_over
from autodev.agents.guards import Rules, counted_lines
from autodev.agents.workspace import GitError, Mirror
from autodev.app.core.errors import SetupError
from autodev.handlers.cli.local import config_file, require_key
from autodev.handlers.cli.trials.examiner import Exam, Examiner
from autodev.handlers.cli.trials.marking import Ungradable, observed
from autodev.handlers.cli.trials.opening import Options, open_trial
from autodev.handlers.cli.trials.report import Report, draw_up
from autodev.handlers.cli.trials.trial import Case, Trial
from autodev.handlers.task.settings import BotSettings


@dataclass
class _Fix:
    examiner: Examiner
    archive: Mirror
    commit: str
    parent: str
    message: str
    _exam: Exam | None = None

    async def is_candidate(self, rules: Rules) -> bool:
        """Whether it changes both code and tests, and no more of them than AutoDev may."""
        lines = counted_lines(await self.archive.diff(self.parent, self.commit), rules)
        if not self.message or len(lines) > rules.max_files or sum(lines.values()) > rules.max_diff_lines:
            return False
        change = await read_change(self.archive, self.parent, self.commit, [])
        tests = await lay_tests_over(self.archive, self.parent, change)
        return bool(tests.patch) and tests.tree != await self.archive.tree(self.commit)

    async def exam(self) -> Exam:
        if self._exam is None:
            examiner, diff = self.examiner, await self.archive.diff(self.parent, self.commit)
            changed = [path for file in diff.files for path in file.paths]
            paper = await examiner.paper(self.archive, self.parent, self.commit, changed)
            after, before = await examiner.sit(paper, self.commit), await examiner.sit(paper, self.parent)
            observed(before, after)  # A commit that fixes nothing needs no third run.
            again = await examiner.sit(paper, self.parent)  # A flaky test can look fixed.
            before = {**before, **{test: outcome for test, outcome in again.items() if outcome == "passed"}}
            self._exam = Exam(paper, observed(before, after))
        return self._exam


async def list_fixes(
    repository: Path, depth: int, options: Options, environ: Mapping[str, str], say: Callable[[str], None]
) -> list[Case]:
    async with open_trial(options, config_file(repository), environ, say) as trial:
        return await _pick(trial, repository, depth, options.limit)


async def backtest(
    repository: Path, depth: int, options: Options, environ: Mapping[str, str], say: Callable[[str], None]
) -> Report:
    require_key(environ)
    async with open_trial(options, config_file(repository), environ, say) as trial:
        cases = await _pick(trial, repository, depth, options.limit)
        stopped = await trial.run(cases)
        return draw_up(trial.results, [case.id for case in cases], options.budget, stopped)


async def _pick(trial: Trial, repository: Path, depth: int, limit: int | None) -> list[Case]:
    """The newest fixes that their tests prove. They come oldest first, so that each can use the set-up of the last."""
    settings = BotSettings.load(trial.environ)
    if settings.sandbox == "none":
        raise SetupError("A backtest runs the repository's tests, so it needs a sandbox. See `autodev doctor`.")
    rules, cases = trial.examiner.config.rules(settings), list[Case]()
    for fix in await _recent(trial, repository, depth):
        case = Case(fix.commit[:12], fix.message, str(repository), fix.parent, fix.exam)
        if trial.results.of(case.id).finished or (await fix.is_candidate(rules) and await _is_proven(trial, case)):
            cases.append(case)
        if len(cases) == limit:
            break
    if not cases:
        raise SetupError(
            f"None of the last {depth} commits is a fix within {rules.max_files} files and {rules.max_diff_lines} "
            "lines whose tests fail without it and pass with it. Check --test-command, or raise --depth."
        )
    return cases[::-1]


async def _is_proven(trial: Trial, case: Case) -> bool:
    trial.say(f"Trying the tests of {case.id} {case.request.splitlines()[0]}")
    try:
        await case.exam()
    except (Ungradable, GitError) as error:
        trial.say(f"  Left out: {error}.")
        return False
    return True


async def _recent(trial: Trial, repository: Path, depth: int) -> list[_Fix]:
    try:
        archive, head = await trial.archive(str(repository), "HEAD")
    except GitError as error:
        raise SetupError(f"Cannot read {repository}: {error}") from error
    one_parent = ("--min-parents=1", "--max-parents=1", "--date-order", f"--max-count={depth}")
    log = await git_of(archive).text("log", "-z", *one_parent, "--format=%H %P %B", head, "--")
    entries = (entry.split(" ", 2) for entry in log.split("\0")[:-1])
    return [_Fix(trial.examiner, archive, commit, parent, message.strip()) for commit, parent, message in entries]
