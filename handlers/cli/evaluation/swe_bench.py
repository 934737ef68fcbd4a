"""`autodev eval`: SWE-bench's instances as cases."""

import functools
import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from autodev.agents.evidence import Suite
from autodev.app.core.errors import SetupError
from autodev.handlers.cli.evaluation.results import EvaluationReport, read_records
from autodev.handlers.cli.evaluation.runner import Case, CaseRunner, Options, open_runner
from autodev.handlers.cli.local import require_key
from autodev.handlers.pipeline.grading import GradingCriteria, Ungradable, listed


def _shaped(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.strip(), re.DOTALL):
            raise ValueError(f"expected {expected}, not {text[:60]!r}")
        return text.strip()

    return AfterValidator(check)


def _from_json(value: object) -> object:
    try:
        return json.loads(value or "[]") if isinstance(value, str) else value
    except json.JSONDecodeError:
        raise ValueError("expected a list of test names, or such a list as a JSON string") from None


Tests = Annotated[list[str], BeforeValidator(_from_json)]
Patch = Annotated[str, AfterValidator(lambda text: text.removesuffix("\n") + "\n" if text.strip() else "")]


class Instance(BaseModel):
    """One SWE-bench instance. Other keys, `hints_text` among them, are not read."""

    instance_id: Annotated[str, _shaped(r"[^\x00-\x1f]+", "a name")]
    repo: Annotated[str, _shaped(r"(?!.*\.\.)([\w.-]+/)?[\w.-]+", "owner/name")]
    base_commit: Annotated[str, _shaped(r"[0-9a-fA-F]{40}", "a commit's 40 digits"), AfterValidator(str.lower)]
    problem_statement: Annotated[str, _shaped(r".+", "some text")]
    patch: Patch = ""
    test_patch: Patch = ""
    fail_to_pass: Tests = Field([], alias="FAIL_TO_PASS")
    pass_to_pass: Tests = Field([], alias="PASS_TO_PASS")


def read_instances(path: Path) -> list[Instance]:
    if not (instances := read_records(path, Instance)):
        raise SetupError(f"{path} holds no instance.")
    return instances


def source_of(repo: str, repositories: str) -> str:
    """Where to fetch a repository from. `repositories` is a folder of clones, or a URL with `{repo}` in it."""
    if "{repo}" in repositories:
        return repositories.replace("{repo}", repo)
    if "://" in repositories:
        raise SetupError("--repos needs {repo} where the URL takes owner/name, as in https://github.com/{repo}.git.")
    names = dict.fromkeys([repo, repo.replace("/", "__"), repo.rpartition("/")[2]])
    for folder in (Path(repositories, name + ending) for name in names for ending in ("", ".git")):
        if (folder / ".git").exists() or (folder / "HEAD").is_file():
            return str(folder.resolve())
    raise SetupError(f"{repositories} has no clone of {repo}. Clone it there as {' or '.join(names)}.")


async def evaluate(
    file: Path, repositories: str, config_file: Path | None, options: Options, environ: Mapping[str, str]
) -> EvaluationReport:
    instances = read_instances(file)[: options.limit]
    sources = {instance.repo: source_of(instance.repo, repositories) for instance in instances}
    if options.output.suffix != ".jsonl":
        raise SetupError("--output must end in .jsonl, or SWE-bench's harness will not read it.")
    require_key(environ)
    async with open_runner(options, config_file, environ) as runner:
        return await runner.run([_case(runner, instance, sources[instance.repo]) for instance in instances])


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
    tests = await mirror.git.patched(base, instance.test_patch.encode()) if instance.test_patch else base
    paths = [path for file in (await mirror.diff(base, tests)).files for path in file.paths]
    files = _pytest_files([*instance.fail_to_pass, *instance.pass_to_pass])
    hidden = replace(await grader.prepare(mirror, base, tests, [*paths, *files] or [""]), paths=paths)
    if files and not grader.config.test_command:  # The whole suite of such a project can take hours.
        hidden = replace(hidden, suites=[Suite("", f"python3 -m pytest -q -- {shlex.join(files)}")])
    before, after = await grader.run_tests(hidden, base), None
    if instance.patch:
        after = await grader.run_tests(hidden, await mirror.git.patched(base, instance.patch.encode()))
    return hidden, listed(instance.fail_to_pass, instance.pass_to_pass, before, after)


def _pytest_files(tests: list[str]) -> list[str]:
    files = sorted({test.partition("::")[0] for test in tests})
    return files if all(file.endswith(".py") for file in files) else []
