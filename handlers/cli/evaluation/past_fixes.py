"""`autodev backtest`: a repository's own past fixes as cases."""

from collections.abc import Mapping
from pathlib import Path

from autodev.agents.workspace import GitError
from autodev.app.cli.terminal import say
from autodev.app.core.errors import SetupError
from autodev.handlers.cli.evaluation.results import EvaluationReport
from autodev.handlers.cli.evaluation.runner import Case, CaseRunner, Options, open_runner
from autodev.handlers.cli.local import config_file, require_key
from autodev.handlers.pipeline.grading import Ungradable
from autodev.handlers.pipeline.past_fixes import PastFix, recent_commits
from autodev.handlers.task.settings import BotSettings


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


async def _recent(runner: CaseRunner, repository: Path, depth: int) -> list[PastFix]:
    try:
        mirror, head = await runner.fetch(str(repository), "HEAD")
    except GitError as error:
        raise SetupError(f"Cannot read {repository}: {error}") from error
    return await recent_commits(runner.grader, mirror, head, depth)
