"""The reproducer turns a bug report into a failing test. The planner does the same on its way to a plan."""

import contextlib
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from pydantic import BaseModel, Field, field_validator

from autodev.agents.evidence import Suite
from autodev.agents.evidence.change import read_change
from autodev.agents.evidence.reproduction import ReproductionRun
from autodev.agents.evidence.results import SuiteRun
from autodev.agents.evidence.running import run_suite
from autodev.agents.evidence.versions import lay_tests_over
from autodev.agents.guards import normalise
from autodev.agents.loop.role import AgentInput, Role, TaskDescription, first_message
from autodev.agents.sandbox import Sandbox
from autodev.agents.tools import EXPERIMENTING
from autodev.agents.workspace import Checkout, GitError, Mirror

_NOT_THE_FAILURE = re.compile(r"^\s*(=== RUN|--- PASS|ok \d)|/tmp/autodev-hooks/")


class FailingTest(BaseModel):
    files: list[str] = Field(min_length=1, max_length=5, description="The test's file, then any data that it needs")
    name: str = Field(pattern=r"\S", max_length=200, description="The test's own name or title, without file or class")
    symptom: str = Field(
        pattern=r"\S", max_length=200, description="A few words, copied from its failure, that show the reported fault"
    )

    @field_validator("files")
    @classmethod
    def _from_the_root(cls, files: list[str]) -> list[str]:
        names = [normalise(file) for file in files]
        if wrong := [name for name in names if "\0" in name or {"", ".."} & set(name.split("/"))]:
            raise ValueError(f"name files, by their path from the repository's root: {wrong}")
        return names


class Attempt(BaseModel):
    is_bug_report: bool = Field(True, description="False for a question, a wish for a feature, or spam")
    failing_test: FailingTest | None = None
    tried: str = Field(min_length=1, max_length=1000, description="What you ran and saw, in two or three sentences")
    question: str = Field("", max_length=500, description="Without a test: what the reporter could tell that helps")


REPRODUCER = Role("reproducer", EXPERIMENTING, Attempt)


def reproducer_input(task: TaskDescription, files: Sequence[str], hints: str) -> AgentInput[Attempt]:
    return first_message(task, "reproducer_input.md", files=files, hints=hints)


async def tests_written(checkout: Checkout, test: FailingTest) -> bytes:
    """A patch with the test alone. Whatever else the agent did, to the product above all, is left behind."""
    mirror, base = checkout.mirror, checkout.commit
    change = await read_change(mirror, base, await checkout.commit_to("reproduction", [base]), [])
    return await mirror.patch(base, await lay_tests_over(mirror, base, change), only=test.files)


def judge(test: FailingTest, run: SuiteRun) -> ReproductionRun:
    """What a run says of this one test. It counts as `failed` only if it fails with its symptom."""
    if run.problem:
        return ReproductionRun("void", f"The test command {run.problem}.\n{run.excerpt}".strip())
    named = {outcome for name, outcome in run.tests.items() if test.name in name} if run.tests else {run.status}
    if "failed" in named:
        if _plainly(test.symptom) in _plainly(" ".join([run.excerpt, *run.failures.values()])):
            return ReproductionRun("failed", _told(test, run))
        return ReproductionRun("void", f"It fails, but without the words given as its symptom.\n{run.excerpt}")
    if "passed" in named and "unloadable" not in named:
        return ReproductionRun("passed", "It passes.")
    cause = "It does not load." if "unloadable" in named else "The test command runs no test of that name."
    return ReproductionRun("void", f"{cause}\n{run.excerpt}".strip())


def _told(test: FailingTest, run: SuiteRun) -> str:
    """A run's output without the tests that pass, and ending with this one's failure, so that no cut loses that."""
    lines = [line for line in run.excerpt.splitlines() if not _NOT_THE_FAILURE.search(line)]
    own = [f"{name}: {line}" for name, line in run.failures.items() if test.name in name]
    return "\n".join([*lines, *own[:3]])


def _plainly(text: str) -> str:
    return "".join(text.casefold().split())


@dataclass(frozen=True)
class BugTrial:
    """Runs a bug's test with the repository's own command, so that it is one that will guard the fix."""

    test: FailingTest
    mirror: Mirror
    base: str
    patch: bytes
    suite: Suite
    sandbox: Sandbox
    timeout: float
    # Gives a commit's files with a patch, and nothing left from earlier runs.
    fresh: Callable[..., Awaitable[Checkout]]

    async def attempt(self, commit: str) -> ReproductionRun:
        """Run the test on a commit. Where an older one cannot take it as a patch, its files are put there whole."""
        ran = ReproductionRun("void", "The test cannot be put in place.")
        with contextlib.suppress(GitError):
            if self.patch:
                await self.mirror.git.patched(commit, self.patch)
            ran = await self._run(commit, self.patch)
        if ran.outcome != "void" or commit == self.base:
            return ran
        tree = await self.mirror.git.patched(self.base, self.patch) if self.patch else self.base
        laid = await lay_tests_over(self.mirror, commit, await read_change(self.mirror, commit, tree, []))
        whole = await self.mirror.patch(commit, laid, only=self.test.files)
        return ran if whole == self.patch else await self._run(commit, whole)

    async def _run(self, commit: str, patch: bytes) -> ReproductionRun:
        checkout = await self.fresh(commit, patch=patch)
        return judge(self.test, await run_suite(self.sandbox, checkout, self.suite, self.timeout))
