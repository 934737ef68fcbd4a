"""What goes into a verification, and what comes out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel, Field

from autodev.agents.languages import LANGUAGES
from autodev.agents.languages.base.results import Outcome

Kind = Literal[
    "removed", "skipped", "deselected", "uncollected", "disabled", "dropped", "loosened", "settings", "expectation"
]

FAILING: tuple[Outcome, ...] = ("failed", "unloadable")
MOST_LISTED = 100


@dataclass(frozen=True)
class Suite:
    folder: str  # "" is the root.
    command: str
    before: str = ""  # A build, which is run first, from the root.
    only: tuple[str, ...] = ()  # The test files of a long suite that are run first, from the repository's root.
    too_long: bool = False  # The rest cannot be run within the time limit.

    @property
    def id(self) -> str:
        """Stands for the whole command in the lists of tests, where only its exit status is known."""
        command = f"{self.command} (only {', '.join(self.only)})" if self.only else self.command
        return f"{self.folder}: {command}" if self.folder else command

    def cut_to(self, files: Iterable[str]) -> "Suite":
        """This suite with `only` those of the files that are its own. It stays whole if its runner cannot do that."""
        part = replace(
            self, only=tuple(file for file in files if not self.folder or file.startswith(f"{self.folder}/"))
        )
        return part if part.only and part.narrowed_command else replace(self, only=())

    @property
    def narrowed_command(self) -> str | None:
        files = [file.removeprefix(f"{self.folder}/") for file in self.only]
        return next(filter(None, (language.runner.narrow(self.command, files) for language in LANGUAGES)), None)


def run_key(tree: str, suite_id: str) -> str:
    """Where a `Baseline` keeps a run."""
    return f"{tree} {suite_id}"


class SuiteRun(BaseModel):
    """One suite on one tree."""

    tests: dict[str, Outcome] = {}
    status: Outcome = "passed"  # A failure of the command that no test accounts for.
    problem: Literal["timed out", "could not start", "ran no tests"] | None = None
    partial: bool = False  # It may have stopped early, so a test's absence means nothing.
    excerpt: str = Field("", exclude=True)

    @property
    def finished(self) -> bool:
        return self.problem in (None, "ran no tests")

    @property
    def passed(self) -> bool:
        return not self.problem and not any(outcome in FAILING for outcome in (self.status, *self.tests.values()))


class Baseline(BaseModel):
    """Runs on the base, by tree and suite. `verify` uses those that fit, adds its own and drops the rest."""

    runs: dict[str, SuiteRun] = {}


class Finding(BaseModel, frozen=True):
    """A weakened test or a changed expectation. `line` is in the earlier file if the test or setting is gone."""

    file: str
    line: int
    test: str  # Empty for a setting.
    kind: Kind
    description: str


class Evidence(BaseModel):
    """What the test runs show of a change. Each list is cut at `MOST_LISTED`, and `totals` has its full length."""

    proven: bool = False
    fixed: list[str] = []
    broken: list[str] = []
    new: list[str] = []
    already_failing: list[str] = []
    changed: list[Finding] = []
    weakened: list[Finding] = []

    new_failing: list[str] = []  # Added by the change, and failing on the head.
    new_passing: list[str] = []  # Added or repaired by the change, but passing on the base too.
    flaky: list[str] = []
    still_passing: int = 0
    totals: dict[str, int] = {}

    base: str = ""
    head: str = ""
    ran: bool = False  # Tests ran, and every run that was needed came to an end.
    unfinished: bool = False  # On the head, a command timed out, could not start, or reached no test.
    head_passed: bool = False
    per_test: bool = False
    only: list[str] = []  # If not the whole suite ran, the test files that did.
    not_run: list[str] = []  # Why, in sentences.
    excerpt: str = ""

    @property
    def failing(self) -> list[str]:
        """The tests that fail with the change and not without it."""
        return self.broken + self.new_failing

    @property
    def tests_intact(self) -> bool:
        """No test was weakened, and none changed in a way that a person must judge."""
        return not (self.weakened or self.changed)

    @property
    def ok(self) -> bool:
        """It ran, and found nothing against the change."""
        return self.ran and not (self.failing or self.weakened)
