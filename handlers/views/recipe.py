"""How a repository's tests are set up and run, and what to do if they are not."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import yaml

from autodev.agents.languages.base.package import CONFIGURED, Package, Requirement
from autodev.agents.projects import Project
from autodev.agents.prompts import fence
from autodev.agents.recipes import Recipe, Trial, TrialResult
from autodev.agents.recipes.recipe import LONG_SECONDS
from autodev.agents.roles.setup import Repair
from autodev.handlers.views.markdown import counted, first_line

_FILE = "`.github/autodev.yml`"
NO_REPAIR = "It ran out of budget or time."
_CURES = {
    TrialResult.NO_COMMAND: f"Set `test_command` in {_FILE}.",
    TrialResult.SETUP_FAILED: f"`setup` in {_FILE} replaces the commands, and `toolchains` the versions.",
    TrialResult.NO_RESULTS: f"Set `test_command` in {_FILE}, or `setup` if something is not installed.",
    TrialResult.MANY_FAILING: f"`setup`, `services` or `variables` in {_FILE} can give them what they lack.",
    TrialResult.TOO_LONG: f"Set a quicker `test_command` in {_FILE}, or have the operator raise AUTODEV_TEST_SECONDS.",
    TrialResult.STALE: f"Move the build from `setup` to the start of `test_command` in {_FILE}.",
}


def outcome(trial: Trial) -> str:
    """One sentence on what trying a recipe showed."""
    counts = f"{counted(trial.passed, 'test')} passed, {trial.failed} failed and {trial.skipped} were skipped"
    counts += f", in {counted(trial.files, 'file')} or groups" if trial.files > 1 else ""
    part = " That is a sample, since the whole suite does not fit the time limit." if trial.too_long else ""
    return {
        TrialResult.NO_COMMAND: "No test command was found.",
        TrialResult.SETUP_FAILED: f"The dependencies could not be installed: {first_line(trial.log)}",
        TrialResult.NO_RESULTS: "The test command reports no test on the base.",
        TrialResult.STALE: "The tests load what set-up built from the base, so they would not see a change.",
        TrialResult.MANY_FAILING: f"Many tests fail or do not load on the base: {counts}.",
        TrialResult.TOO_LONG: "The tests do not end within the time limit on the base.",
        TrialResult.STATUS_ONLY: "The test command passes, but gives no result for each test.",
        TrialResult.UNTRIED: "The tests were not tried.",
        TrialResult.WORKS: f"{counts}.{part}",
    }[trial.result]


def cure(trial: Trial) -> str:
    """The key that would mend it, or "" if it works."""
    return _CURES.get(trial.result, "")


def problem(trial: Trial) -> str:
    """What is wrong with a recipe, and the cure. To have no tests is no problem."""
    return f"{outcome(trial)} {cure(trial)}" if trial.has_problem and trial.result != TrialResult.NO_COMMAND else ""


def not_run(trial: Trial) -> str:
    """Why a change's tests were not run."""
    return problem(trial) or f"No test command was found for these files; set `test_command` in {_FILE}."


def for_agent(trial: Trial) -> str:
    """What a role that runs the tests should know beforehand."""
    if problem(trial):
        log = fence(trial.log, "log", 3000) if trial.log else ""
        return f"The project's tests do not work here. {outcome(trial)}\n{log}".strip()
    if trial.too_long or trial.test_seconds >= LONG_SECONDS:
        return "The whole suite takes minutes, so run only the tests nearest to your change."
    return ""


def for_setup_role(trial: Trial) -> str:
    if trial.result == TrialResult.SETUP_FAILED:
        return trial.log
    verdict = "This recipe works." if trial.result == TrialResult.WORKS else ""
    failing = f"Failing: {', '.join(trial.failing)}" if trial.failing else ""
    return "\n".join(
        filter(None, ["Set-up succeeded.", outcome(trial), verdict, failing, "" if trial.is_good else trial.log])
    )


def repair_summary(repair: Repair) -> str:
    """What the set-up role made of it, in plain text."""
    if not repair.recipe:
        return f"A model found no way to run the tests either. {repair.cause}"
    advice = f"To keep its recipe, add this to {_FILE}. It then runs as your own, with any registry credentials."
    return f"The rules could not run the tests, so a model found how. {repair.cause} {advice}"


def as_config(repair: Repair) -> str:
    return yaml.safe_dump(repair.recipe.config_keys, sort_keys=False, width=math.inf).strip() if repair.recipe else ""


def _version(needed: Requirement) -> str:
    limits = [f"{needed.version} or later" if needed.version and needed.or_later else needed.version]
    limits += [f"below {needed.below}"] if needed.below else []
    return f"{needed.program} {', '.join(filter(None, limits))}".strip()


def parts(package: Package) -> Iterator[tuple[str, str, str]]:
    """Each part of a package's recipe: its kind, its value, and where it came from."""
    values = {
        "setup": package.setup,
        "variables": [f"{name}={value}" for name, value in package.variables.items()],
        "services": [f"{service.name} {service.version}".strip() for service in package.services],
        "test_command": [package.test_command] if package.test_command else [],
        "checks": [check.command for check in package.checks],
    }
    for needed in package.toolchains:
        yield "toolchain", _version(needed), needed.source or "convention"
    for kind, items in values.items():
        yield from ((kind, item, package.sources.get(kind) or "convention") for item in items)


@dataclass(frozen=True)
class RecipePart:
    folder: str
    kind: str
    value: str
    source: str


def project_parts(project: Project) -> list[RecipePart]:
    origins = {CONFIGURED: "the set-up role"} if project.by_model else {}
    return [
        RecipePart(package.folder, kind, value, origins.get(source, source))
        for package in project.packages
        for kind, value, source in parts(package)
    ]


def project_lines(project: Project) -> Iterator[str]:
    for folder, found in groupby(project_parts(project), lambda part: part.folder):
        if len(project.packages) > 1:
            yield f"{folder or '.'}/"
        yield from (f"  {part.kind:<13} {part.value}  [{part.source}]" for part in found)
    if project.before_tests:
        yield f"  before tests  {project.before_tests}  [since set-up's own build holds the base's code]"


def trial_lines(recipe: Recipe) -> Iterator[str]:
    trial = recipe.trial
    yield f"{outcome(trial)} {cure(trial)}".strip()
    yield f"Set-up took {trial.setup_seconds:.0f} s, and the tests {trial.test_seconds:.0f} s."
    for used in recipe.environment.toolchains:
        yield f"  used {used.name} {used.version}{', fetched' if used.is_fetched else ''}. {used.note}".rstrip()
    yield from (f"  failing: {test}" for test in trial.failing)
    if not trial.is_good and trial.log:
        yield trial.log
