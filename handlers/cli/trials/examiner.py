"""Runs the real tests. Its mirrors, checkouts and set-ups hold the answers, so no agent's sandbox is given them."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from autodev.agents.environment import Environments
from autodev.agents.evidence import Suite
from autodev.agents.evidence.change import git_of, read_change
from autodev.agents.evidence.overlay import lay_tests_over
from autodev.agents.evidence.runners import run_suite
from autodev.agents.languages.base.results import Outcome
from autodev.agents.projects import affected
from autodev.agents.sandbox import Sandbox
from autodev.agents.workspace import Mirror, Workspaces
from autodev.handlers.cli.trials.marking import Outcomes, Required, Ungradable
from autodev.handlers.pipeline.environment import MAX_PROJECT_FILE
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.config.projects import describe_project, suites_of


@dataclass(frozen=True)
class Paper:
    """A case's real tests, and how to run them."""

    archive: Mirror
    base: str
    tests: str  # A tree that holds them.
    sandbox: Sandbox
    suites: Sequence[Suite]
    paths: Collection[str] = ()  # Taken from `tests` even if they are not named like tests.


@dataclass(frozen=True)
class Exam:
    paper: Paper
    required: Required


@dataclass(frozen=True)
class Examiner:
    workspaces: Workspaces
    environments: Environments
    config: Config
    checkout: str
    timeout: float
    say: Callable[[str], None]

    async def paper(self, archive: Mirror, base: str, tests: str, changed: Iterable[str]) -> Paper:
        project = await describe_project(
            self.config, await archive.files(base), lambda path: archive.read(base, path, MAX_PROJECT_FILE)
        )
        if not self.config.local_tests:
            raise Ungradable("`local_tests` is off")
        if not (suites := suites_of(self.config, affected(project, changed))):
            raise Ungradable("no test command was found; give --test-command")
        prepared = await self.environments.prepare(
            archive.path.stem, archive, base, project, image=self.config.image, progress=self.say
        )
        if not prepared.sandbox.executes:
            raise Ungradable("there is no sandbox")
        if prepared.problem:
            raise Ungradable(prepared.problem.partition("\n")[0].removesuffix("."))
        return Paper(archive, base, tests, prepared.sandbox, suites)

    async def sit(self, paper: Paper, code: str) -> Outcomes:
        """Run the real tests on the tree `code`. Whatever that does to test files, `conftest.py` too, is undone."""
        change = await read_change(paper.archive, code, paper.tests, paper.suites)
        laid = await lay_tests_over(paper.archive, code, replace(change, tests={*change.tests, *paper.paths}))
        patch = await paper.archive.patch(paper.base, laid.tree)
        outcomes: dict[str, Outcome] = {}
        for suite in paper.suites:
            checkout = await self.workspaces.checkout(self.checkout, paper.archive, paper.base, patch=patch)
            run = await run_suite(paper.sandbox, checkout, suite, self.timeout)
            outcomes |= run.tests or {suite.id: "passed" if run.passed else "failed"}
        return outcomes

    async def unmet(self, exam: Exam, patch: bytes) -> set[str]:
        """The required tests that the patch fails. One that used to pass gets a second run, in case it is flaky."""
        code = await patched(exam.paper.archive, exam.paper.base, patch)
        unmet = exam.required.unmet(await self.sit(exam.paper, code))
        if unmet and unmet <= exam.required.to_keep:
            unmet &= exam.required.unmet(await self.sit(exam.paper, code))
        return unmet


async def patched(archive: Mirror, start: str, patch: bytes) -> str:
    """The tree that the patch makes of a commit or a tree."""
    with git_of(archive).scratch_index() as (scratch, _):
        await scratch.run("read-tree", start)
        await scratch.run("apply", "--cached", "--whitespace=nowarn", stdin=patch)
        return await scratch.text("write-tree")
