"""What goes into a verification, and what comes out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field, computed_field, field_validator

from autodev.agents.languages import LANGUAGES
from autodev.agents.languages.base.results import Outcome

Weakening = Literal["removed", "skipped", "deselected", "uncollected", "disabled", "dropped", "loosened", "settings"]
Kind = Weakening | Literal["expectation", "behaviour", "edited", "renamed", "unneeded", "unexecuted", "test_aware"]

FAILING: tuple[Outcome, ...] = ("failed", "unloadable")
MOST_LISTED = 100
_LONGEST_COMMAND = 100_000  # In bytes. A shell gets it as one argument.


@dataclass(frozen=True)
class Suite:
    folder: str  # "" is the root.
    command: str
    before: str = ""  # A build, which is run first, from the root.
    only: tuple[str, ...] = ()  # The test files of a long suite that are run first, from the repository's root.
    too_long: bool = False  # The rest cannot be run within the time limit.
    tests: tuple[str, ...] = ()  # Of those in `only`, the ids to run. A runner that cannot choose runs their files.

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
        command = part.narrowed_command if part.only else None
        return part if command and len(command.encode(errors="replace")) < _LONGEST_COMMAND else replace(self, only=())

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
    failures: dict[str, str] = {}  # How each test failed, in one line. The command's own failure is under "".
    seconds: float = 0
    # For each watched file that a hook could follow: whether each watched line of code was executed.
    executed: dict[str, dict[int, bool]] = Field({}, exclude=True)
    read_source: bool = Field(False, exclude=True)  # A test read a watched file as text.
    left_reports: bool = True  # In files of its own, which must be searched for.

    def failure_of(self, test: str) -> str:
        return self.failures.get(test) or self.failures.get(test.partition("::")[0]) or self.failures.get("", "")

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
    """Something to see at one place in a change. `line` is in the earlier file if the test or setting is gone."""

    file: str
    line: int
    test: str  # Empty for a setting, and in the product's code.
    kind: Kind
    description: str
    last_line: int | None = None
    before: str = ""  # For an edited test, what it expected and what it expects now, in one line each.
    after: str = ""

    @field_validator("file", "test", "description")
    @classmethod
    def _as_utf8(cls, text: str) -> str:
        """A file's name may hold any bytes, and JSON cannot."""
        return text.encode(errors="replace").decode()


class Verdict(StrEnum):
    """What the evidence comes to. The first that applies is given."""

    NOT_RUN = "not_run"
    TESTS_FAIL = "tests_fail"
    BEHAVIOUR_CHANGED = "behaviour_changed"
    WEAKENED = "weakened"
    PROVEN = "proven"
    TESTED = "tested"
    UNPROVEN = "unproven"


class Evidence(BaseModel):
    """What the test runs show of a change. Each list is cut at `MOST_LISTED`, and `totals` has its full length."""

    fixed: list[str] = []
    failures: dict[str, str] = {}  # How each of `fixed` failed without the change, in one line.
    broken: list[str] = []
    new: list[str] = []
    tested: list[str] = []  # Those of `new` that execute the change.
    already_failing: list[str] = []
    changed: list[Finding] = []
    weakened: list[Finding] = []
    behaviour: list[Finding] = []  # Tests that pass on the base, and that fail on the head as the base has them.
    edited: list[Finding] = []  # Every edit to an existing test.

    unreached: list[str] = []  # Fail without the change, but execute none of it, or only look at its text or names.
    test_aware: list[Finding] = []  # Product code that asks whether it is under test.
    unneeded: list[Finding] = []  # Hunks without which the proving tests still pass.
    unexecuted: list[Finding] = []  # Changed lines that no test executes.
    hunks: int = 0  # Of the product's code.
    hunks_tried: int = 0
    traced: bool = False  # It is known which changed lines were executed.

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
    def held(self) -> list[Finding]:
        """What only a writer can accept."""
        return self.behaviour + self.weakened

    @property
    def unlisted_held(self) -> int:
        return max(self.totals.get("behaviour", 0) + self.totals.get("weakened", 0) - len(self.held), 0)

    @property
    def tests_intact(self) -> bool:
        """No test was weakened, and none changed in a way that a person must judge."""
        return not (self.held or self.changed)

    @property
    def ok(self) -> bool:
        """It ran, and found nothing against the change."""
        return self.ran and not (self.failing or self.held)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def proven(self) -> bool:
        return self.verdict == Verdict.PROVEN

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        applies = {
            Verdict.NOT_RUN: not self.ran,
            Verdict.TESTS_FAIL: self.failing,
            Verdict.BEHAVIOUR_CHANGED: self.behaviour,
            Verdict.WEAKENED: self.weakened,
            Verdict.PROVEN: self.fixed and not self.test_aware,
            Verdict.TESTED: self.tested and not self.test_aware,
        }
        return next((verdict for verdict, holds in applies.items() if holds), Verdict.UNPROVEN)
