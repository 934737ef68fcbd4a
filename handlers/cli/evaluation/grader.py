"""Grade a patch by the real tests. The mirrors and checkouts here hold the answers, so no agent's sandbox gets them."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from autodev.agents.environment import Environments
from autodev.agents.evidence import Suite
from autodev.agents.evidence.change import read_change
from autodev.agents.evidence.overlay import lay_tests_over
from autodev.agents.evidence.runners import run_suite
from autodev.agents.languages.base.results import Outcome
from autodev.agents.projects import affected
from autodev.agents.sandbox import Sandbox
from autodev.agents.workspace import Mirror, Workspaces
from autodev.handlers.cli.evaluation.required_tests import Outcomes, Required, Ungradable
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.config.projects import describe_project, suites_of


@dataclass(frozen=True)
class HiddenTests:
    """A case's real tests, and how to run them."""

    mirror: Mirror
    base: str
    tests: str  # A tree that holds them.
    sandbox: Sandbox
    suites: Sequence[Suite]
    paths: Collection[str] = ()  # Taken from `tests` even if they are not named like tests.


@dataclass(frozen=True)
class GradingCriteria:
    hidden: HiddenTests
    required: Required


@dataclass(frozen=True)
class Grader:
    workspaces: Workspaces
    environments: Environments
    config: Config
    checkout: str
    timeout: float
    say: Callable[[str], None]

    async def prepare(self, mirror: Mirror, base: str, tests: str, changed: Iterable[str]) -> HiddenTests:
        project = await describe_project(self.config, await mirror.files(base), mirror.reader(base))
        if not self.config.local_tests:
            raise Ungradable("`local_tests` is off")
        if not (suites := suites_of(self.config, affected(project, changed))):
            raise Ungradable("no test command was found; give --test-command")
        prepared = await self.environments.prepare(
            mirror.path.stem, mirror, base, project, image=self.config.image, progress=self.say
        )
        if not prepared.sandbox.executes:
            raise Ungradable("there is no sandbox")
        if prepared.problem:
            raise Ungradable(prepared.problem.partition("\n")[0].removesuffix("."))
        return HiddenTests(mirror, base, tests, prepared.sandbox, suites)

    async def run_tests(self, hidden: HiddenTests, code: str) -> Outcomes:
        """Run the real tests on the tree `code`. Whatever that does to test files, `conftest.py` too, is undone."""
        change = await read_change(hidden.mirror, code, hidden.tests, hidden.suites)
        laid = await lay_tests_over(hidden.mirror, code, replace(change, tests={*change.tests, *hidden.paths}))
        patch = await hidden.mirror.patch(hidden.base, laid.tree)
        outcomes: dict[str, Outcome] = {}
        for suite in hidden.suites:
            checkout = await self.workspaces.checkout(self.checkout, hidden.mirror, hidden.base, patch=patch)
            run = await run_suite(hidden.sandbox, checkout, suite, self.timeout)
            outcomes |= run.tests or {suite.id: "passed" if run.passed else "failed"}
        return outcomes

    async def unmet(self, criteria: GradingCriteria, patch: bytes) -> set[str]:
        """The required tests that the patch fails. One that used to pass gets a second run, in case it is flaky."""
        code = await patched(criteria.hidden.mirror, criteria.hidden.base, patch)
        unmet = criteria.required.unmet(await self.run_tests(criteria.hidden, code))
        if unmet and unmet <= criteria.required.to_keep:
            unmet &= criteria.required.unmet(await self.run_tests(criteria.hidden, code))
        return unmet


async def patched(mirror: Mirror, start: str, patch: bytes) -> str:
    """The tree that the patch makes of a commit or a tree."""
    with mirror.git.scratch_index() as (scratch, _):
        await scratch.run("read-tree", start)
        await scratch.run("apply", "--cached", "--whitespace=nowarn", stdin=patch)
        return await scratch.text("write-tree")
