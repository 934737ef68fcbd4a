"""`autodev eval`: instances as cases."""

import functools
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from autodev.agents.evidence import Suite
from autodev.app.core.errors import SetupError
from autodev.handlers.cli.evaluation.grader import GradingCriteria, Ungradable, listed, patched
from autodev.handlers.cli.evaluation.instances import Instance, read_instances, source_of
from autodev.handlers.cli.evaluation.results import EvaluationReport, make_report
from autodev.handlers.cli.evaluation.runner import Case, CaseRunner, Options, open_runner
from autodev.handlers.cli.local import require_key


async def evaluate(
    file: Path,
    repositories: str,
    config_file: Path | None,
    options: Options,
    environ: Mapping[str, str],
    say: Callable[[str], None],
) -> EvaluationReport:
    instances = read_instances(file)[: options.limit]
    sources = {instance.repo: source_of(instance.repo, repositories) for instance in instances}
    if options.output.suffix != ".jsonl":
        raise SetupError("--output must end in .jsonl, or SWE-bench's harness will not read it.")
    require_key(environ)
    async with open_runner(options, config_file, environ, say) as runner:
        cases = [_case(runner, instance, sources[instance.repo]) for instance in instances]
        stopped = await runner.run(cases)
        return make_report(runner.results, [case.id for case in cases], options.budget, stopped)


def harness_command(file: Path, output: Path) -> str:
    options = ["--dataset_name", str(file), "--predictions_path", str(output), "--run_id", "autodev"]
    return f"python -m swebench.harness.run_evaluation {shlex.join(options)}"


def _case(runner: CaseRunner, instance: Instance, source: str) -> Case:
    criteria = functools.partial(_criteria, runner, instance, source)
    return Case(instance.instance_id, instance.problem_statement, source, instance.base_commit, criteria)


async def _criteria(runner: CaseRunner, instance: Instance, source: str) -> GradingCriteria:
    if not instance.fail_to_pass:
        raise Ungradable("the instance has no FAIL_TO_PASS")
    grader, (mirror, base) = runner.grader, await runner.fetch(source, instance.base_commit)
    tests = await patched(mirror, base, instance.test_patch.encode()) if instance.test_patch else base
    paths = [path for file in (await mirror.diff(base, tests)).files for path in file.paths]
    files = _pytest_files([*instance.fail_to_pass, *instance.pass_to_pass])
    hidden = replace(await grader.prepare(mirror, base, tests, [*paths, *files] or [""]), paths=paths)
    if files and not grader.config.test_command:  # The whole suite of such a project can take hours.
        hidden = replace(hidden, suites=[Suite("", f"python3 -m pytest -q -- {shlex.join(files)}")])
    before, after = await grader.run_tests(hidden, base), None
    if instance.patch:
        after = await grader.run_tests(hidden, await patched(mirror, base, instance.patch.encode()))
    return GradingCriteria(hidden, listed(instance.fail_to_pass, instance.pass_to_pass, before, after))


def _pytest_files(tests: list[str]) -> list[str]:
    files = sorted({test.partition("::")[0] for test in tests})
    return files if all(file.endswith(".py") for file in files) else []
