"""`autodev eval`: instances as cases."""

import functools
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from autodev.agents.evidence import Suite
from autodev.app.core.errors import SetupError
from autodev.handlers.cli.local import require_key
from autodev.handlers.cli.trials.examiner import Exam, patched
from autodev.handlers.cli.trials.instances import Instance, read_instances, source_of
from autodev.handlers.cli.trials.marking import Ungradable, listed
from autodev.handlers.cli.trials.opening import Options, open_trial
from autodev.handlers.cli.trials.report import Report, draw_up
from autodev.handlers.cli.trials.trial import Case, Trial


async def evaluate(
    file: Path,
    repositories: str,
    config_file: Path | None,
    options: Options,
    environ: Mapping[str, str],
    say: Callable[[str], None],
) -> Report:
    instances = read_instances(file)[: options.limit]
    sources = {instance.repo: source_of(instance.repo, repositories) for instance in instances}
    if options.output.suffix != ".jsonl":
        raise SetupError("--output must end in .jsonl, or SWE-bench's harness will not read it.")
    require_key(environ)
    async with open_trial(options, config_file, environ, say) as trial:
        cases = [_case(trial, instance, sources[instance.repo]) for instance in instances]
        stopped = await trial.run(cases)
        return draw_up(trial.results, [case.id for case in cases], options.budget, stopped)


def harness_command(file: Path, output: Path) -> str:
    options = ["--dataset_name", str(file), "--predictions_path", str(output), "--run_id", "autodev"]
    return f"python -m swebench.harness.run_evaluation {shlex.join(options)}"


def _case(trial: Trial, instance: Instance, source: str) -> Case:
    exam = functools.partial(_exam, trial, instance, source)
    return Case(instance.instance_id, instance.problem_statement, source, instance.base_commit, exam)


async def _exam(trial: Trial, instance: Instance, source: str) -> Exam:
    if not instance.fail_to_pass:
        raise Ungradable("the instance has no FAIL_TO_PASS")
    examiner, (archive, base) = trial.examiner, await trial.archive(source, instance.base_commit)
    tests = await patched(archive, base, instance.test_patch.encode()) if instance.test_patch else base
    paths = [path for file in (await archive.diff(base, tests)).files for path in file.paths]
    files = _pytest_files([*instance.fail_to_pass, *instance.pass_to_pass])
    paper = replace(await examiner.paper(archive, base, tests, [*paths, *files] or [""]), paths=paths)
    if files and not examiner.config.test_command:  # The whole suite of such a project can take hours.
        paper = replace(paper, suites=[Suite("", f"python3 -m pytest -q -- {shlex.join(files)}")])
    before, after = await examiner.sit(paper, base), None
    if instance.patch:
        after = await examiner.sit(paper, await patched(archive, base, instance.patch.encode()))
    return Exam(paper, listed(instance.fail_to_pass, instance.pass_to_pass, before, after))


def _pytest_files(tests: list[str]) -> list[str]:
    files = sorted({test.partition("::")[0] for test in tests})
    return files if all(file.endswith(".py") for file in files) else []
