"""Try recipes on a commit. The best is kept on disk for as long as the project's files stay the same."""

import asyncio
import hashlib
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from pydantic import BaseModel, ValidationError

from autodev.agents.environment import Environment, Environments
from autodev.agents.evidence import Baseline, Suite
from autodev.agents.evidence.layout import files_with_tests
from autodev.agents.evidence.results import SuiteRun, run_key
from autodev.agents.evidence.running import run_suite
from autodev.agents.languages.base.package import CONFIGURED
from autodev.agents.projects import Project, setup_inputs
from autodev.agents.recipes import stale
from autodev.agents.recipes.recipe import Recipe, Trial, TrialResult, judge, suites_of
from autodev.agents.workspace import Mirror, Workspaces
from autodev.agents.workspace.git import write_atomically
from autodev.agents.workspace.locks import locked

_MANY_TEST_FILES = 20  # A suite this large is timed even if its command is configured.
_SAMPLE_FILES = 3
_MOST_REBUILDS = 5
_LEAST_STALE = 0.1  # The share of tests. A few may well test only what set-up generates.
_MOST_KEPT = 20


class _Kept(BaseModel):
    """The best of some recipes."""

    index: int
    before_tests: str
    environment: str
    trial: Trial


@dataclass(frozen=True)
class Trials:
    workspaces: Workspaces
    environments: Environments
    mirror: Mirror
    commit: str
    timeout: float  # For one run of the tests.
    image: str | None = None
    progress: Callable[[str], None] = lambda _: None
    always: bool = False  # Run the tests now, even if they were tried before or their command is configured.

    async def choose(self, projects: Sequence[Project]) -> Recipe:
        """The first of these recipes that is good, or else the best."""
        files = await self._files(projects)
        if kept := await self._recall(files, projects):
            return kept
        files[0].parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        async with locked(files[0].with_name("lock")):
            if kept := await self._recall(files, projects):
                return kept
            tried: list[Recipe] = []
            for project in projects:
                tried.append(await self._try(project))
                if tried[-1].trial.is_good or tried[-1].trial.too_long:
                    break
            best = max(tried, key=lambda recipe: recipe.trial.rank)
            if best.trial.result != TrialResult.SETUP_FAILED:  # The environments' own cache says when to try again.
                _keep(files[bool(best.trial.has_problem or best.trial.too_long)], tried.index(best), best)
            return best

    async def _files(self, projects: Sequence[Project]) -> tuple[Path, Path]:
        """Where a sound trial is kept, and where one with a fault is, which the next commit may cure."""
        blobs, tree = await self.mirror.blobs(self.commit), await self.mirror.tree(self.commit)
        inputs = [(path, blobs[path]) for project in projects for path in setup_inputs(project, blobs)]
        facts = repr((projects, inputs, self.image, self.timeout))
        key = hashlib.sha256(facts.encode(errors="replace")).hexdigest()[:32]
        folder = self.workspaces.root / "trials" / self.mirror.path.stem
        return folder / f"{key}.json", folder / f"{key}-{tree}.json"

    async def _recall(self, files: Sequence[Path], projects: Sequence[Project]) -> Recipe | None:
        for file in () if self.always else files:
            try:
                kept = _Kept.model_validate_json(file.read_bytes())
            except (FileNotFoundError, ValidationError):
                continue
            environment = await self._prepare(projects[kept.index])
            if not environment.problem and environment.key == kept.environment:
                os.utime(file.parent)
                return Recipe(replace(projects[kept.index], before_tests=kept.before_tests), environment, kept.trial)
        return None

    async def _prepare(self, project: Project) -> Environment:
        return await self.environments.prepare(
            self.mirror.path.stem, self.mirror, self.commit, project, image=self.image, progress=self.progress
        )

    async def _try(self, project: Project) -> Recipe:
        began, environment = time.monotonic(), await self._prepare(project)
        setup_seconds = time.monotonic() - began
        if environment.problem:
            trial = Trial(result=TrialResult.SETUP_FAILED, log=environment.problem)
        elif not suites_of(project):
            trial = Trial(result=TrialResult.NO_COMMAND)
        elif not await self._needs_trial(project, environment):
            trial = Trial(result=TrialResult.UNTRIED)
        else:
            try:
                project, trial = await self._test(project, environment)
            finally:
                await self.workspaces.release(self._checkout)
        return Recipe(project, environment, trial.model_copy(update={"setup_seconds": setup_seconds}))

    async def _needs_trial(self, project: Project, environment: Environment) -> bool:
        is_found = any(p.test_command and p.sources.get("test_command") != CONFIGURED for p in project.packages)
        is_large = len(files_with_tests(await self.mirror.files(self.commit))) >= _MANY_TEST_FILES
        wanted = self.always or is_found or is_large or _may_hold_build(project, environment)
        return wanted and environment.sandbox.executes

    async def _test(self, project: Project, environment: Environment) -> tuple[Project, Trial]:
        self.progress("Running the tests, to see that they work")
        suites, began = suites_of(project), time.monotonic()
        runs = await self._run(environment, suites)
        seconds, tree = time.monotonic() - began, await self.mirror.tree(self.commit)
        baseline = Baseline(runs={run_key(tree, name): run for name, run in runs.items() if run.finished})
        fitting = [suite for suite in suites if suite.id in runs and runs[suite.id].problem != "timed out"]
        tests = files_with_tests(await self.mirror.files(self.commit))
        samples = [_sample(suite, tests) for suite in suites if suite.id in runs and suite not in fitting]
        runs |= await self._run(environment, samples := [sample for sample in samples if sample.only])
        trial = judge(runs).model_copy(update={"test_seconds": seconds, "baseline": baseline})
        if not _may_hold_build(project, environment):
            return project, trial
        suites = [suite for suite in (*fitting, *samples) if suite.id in runs]
        runs = {suite.id: runs[suite.id] for suite in suites}
        if not await self._is_stale(project, environment, suites, runs):
            return project, trial
        for build in islice(stale.rebuilds(project), _MOST_REBUILDS):
            suites = [replace(suite, before=build) for suite in suites]
            again = await self._run(environment, suites)
            works = len(stale.passing(again)) >= len(stale.passing(runs))
            if works and not await self._is_stale(project, environment, suites, again):
                return replace(project, before_tests=build), trial
        return project, trial.model_copy(update={"result": TrialResult.STALE, "log": ""})

    async def _is_stale(
        self, project: Project, environment: Environment, suites: Sequence[Suite], runs: Mapping[str, SuiteRun]
    ) -> bool:
        """Whether these runs loaded a build in place of the product's files."""
        product, tests = stale.product_files(project, await self.mirror.files(self.commit)), stale.passing(runs)
        if not (product and tests):
            return False
        self.progress("Seeing that the tests load the checkout's own code")
        spoilt = await self._run(environment, suites, stale.spoiling(product))
        if stale.outcomes(spoilt) == stale.outcomes(runs):
            return True
        if _LEAST_STALE * len(tests) > len(blind := tests & stale.passing(spoilt)):
            return False
        checkout = await self.workspaces.checkout(self._checkout, self.mirror, self.commit)
        bare = await asyncio.to_thread(environment.without_copies, [checkout.path / path for path in product])
        script = f"{stale.spoiling(product)}\n{stale.spoiling_builds(environment.generated)}"
        return len(blind - stale.passing(await self._run(bare, suites, script))) >= _LEAST_STALE * len(tests)

    @property
    def _checkout(self) -> str:
        return f"trial-{self.mirror.path.stem}"

    async def _run(self, environment: Environment, suites: Sequence[Suite], first: str = "") -> dict[str, SuiteRun]:
        """Run suites, each after the shell code `first`, for as long as the time for one run lasts."""
        runs, deadline = {}, time.monotonic() + self.timeout
        for suite in suites:
            checkout = await self.workspaces.checkout(self._checkout, self.mirror, self.commit)
            if first:
                await environment.sandbox.without_services().run(checkout, first, timeout=self.timeout)
            runs[suite.id] = await run_suite(environment.sandbox, checkout, suite, self.timeout)
            if time.monotonic() > deadline:
                break
        return runs


def _keep(file: Path, index: int, recipe: Recipe) -> None:
    kept = _Kept(
        index=index, before_tests=recipe.project.before_tests, environment=recipe.environment.key, trial=recipe.trial
    )
    write_atomically(file, kept.model_dump_json().encode())
    for old in sorted(file.parent.glob("*.json"), key=os.path.getmtime)[:-_MOST_KEPT]:
        old.unlink()


def _sample(suite: Suite, tests: Sequence[str]) -> Suite:
    own = suite.cut_to(tests).only
    return suite.cut_to(own[len(own) // 2 :][:_SAMPLE_FILES])


def _may_hold_build(project: Project, environment: Environment) -> bool:
    """Whether set-up left code in the checkout, or ran commands that AutoDev's rules did not choose."""
    foreign = any(package.setup and package.sources.get("setup") == CONFIGURED for package in project.packages)
    return foreign or project.by_model or any(not path.endswith(".egg-info") for path in environment.generated)
