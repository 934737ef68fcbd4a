"""The challenger tries to break a change. What it hands in are claims, each with a test for code to run."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from autodev.agents.evidence import Suite
from autodev.agents.evidence.layout import on_test_side
from autodev.agents.evidence.reproduction import Reproduction, ReproductionRun, lines_of, reproduce
from autodev.agents.evidence.running import run_suite
from autodev.agents.loop.role import AgentInput, Role, TaskDescription, first_message
from autodev.agents.roles.planner import Plan
from autodev.agents.roles.repository_facts import RepositoryFacts
from autodev.agents.sandbox import Sandbox
from autodev.agents.tools import EXPERIMENTING, ToolError
from autodev.agents.workspace import Checkout, Diff, OutsideCheckout

MAX_CLAIMS = 5
# So that the coder can be shown every test whole.
MAX_TEST_BYTES = 4000
TEST_SECONDS = 120
LARGEST_DOCUMENT = 2**22


class Suspicion(BaseModel):
    """What the challenger's findings and browser QA's have in common."""

    title: str = Field(pattern=r"\S", max_length=120, description="What goes wrong, as an issue's title would say it")
    severity: Literal["critical", "major", "minor"]
    expected: str = Field(min_length=1, max_length=600, description="What should happen, and what promises that")
    path: str = Field(description="The product file most likely at fault")
    line: int | None = Field(None, ge=1)
    security: bool = Field(False, description="Whether it would help an attacker to know of this")
    known_as: int | None = Field(None, description="An open issue that already reports this")


class Passage(BaseModel):
    path: str
    quote: str = Field(min_length=10, max_length=500, description="The untrue words, exactly as the file has them")


class Claim(Suspicion):
    test_file: str = Field(max_length=200, description="A new file of yours, with the test for this finding alone")
    command: str = Field(pattern=r"^[^\x00]+$", max_length=300, description="Runs just that test, from the root")
    docs: Passage | None = Field(None, description="Only if the fault is that the documentation is untrue")


class Challenge(BaseModel):
    tried: str = Field(min_length=1, max_length=1500, description="What you attacked and what held, in a few sentences")
    findings: list[Claim] = Field([], max_length=MAX_CLAIMS)


CHALLENGER = Role("challenger", EXPERIMENTING, Challenge, effort="high")


def challenger_input(
    task: TaskDescription,
    diff: str,
    checkout: Checkout,
    files: Collection[str],
    repository: RepositoryFacts,
    plan: Plan | None,
) -> AgentInput[Challenge]:
    """Ask for findings on a diff. `files` are those of the commit."""

    def check(challenge: Challenge) -> str | None:
        faults = (_unfit(claim, checkout, files) for claim in challenge.findings)
        return next(filter(None, faults), None) or repository.unknown(issues=[c.known_as for c in challenge.findings])

    return first_message(task, "examiner_input.md", check, plan=plan, diff=diff, repository=repository, page="")


def _unfit(claim: Claim, checkout: Checkout, files: Collection[str]) -> str | None:
    for path in (claim.path, *([claim.docs.path] if claim.docs else [])):
        if path not in files:
            return f"{path} is not a file of this commit. Give its path from the repository's root."
    if claim.test_file in files or not on_test_side([claim.test_file], files):
        return f"{claim.test_file} must be a new file, named or placed as tests are."
    try:
        read_test(checkout, claim)
    except ToolError as error:
        return str(error)
    return None


def read_test(checkout: Checkout, claim: Claim) -> str:
    try:
        file = checkout.resolve(claim.test_file)
        if file.is_file() and file.stat().st_size <= MAX_TEST_BYTES:
            return file.read_text("utf-8").replace("\0", "")
    except (OutsideCheckout, OSError, ValueError):
        pass
    raise ToolError(f"{claim.test_file} must exist, as text of at most {MAX_TEST_BYTES} bytes.")


def tampered(diff: Diff) -> list[str]:
    """The commit's own files that were edited, moved or deleted."""
    return [file.paths[0] for file in diff.files if file.status != "added"]


def objection_to(paths: list[str]) -> str:
    return (
        f"Not accepted: you changed {', '.join(paths[:20])}. You may only add files. Put those back "
        "(`git show HEAD:PATH > PATH`), run your tests again, and hand in only what still fails."
    )


@dataclass(frozen=True)
class ClaimTrial:
    claim: Claim
    test: str
    sandbox: Sandbox
    # Gives a commit's files, with nothing left from earlier runs.
    fresh: Callable[[str], Awaitable[Checkout]]

    async def reproduce(self, *, base: str, head: str) -> Reproduction:
        found = await reproduce(self.attempt, base=base, head=head)
        if found.reproduces and await self._ignores_product(found, head):
            reason = f"It fails just the same without {self.claim.path}, so it shows nothing about that file."
            return Reproduction([ReproductionRun("void", reason)])
        return found

    async def _ignores_product(self, found: Reproduction, head: str) -> bool:
        without = await self.attempt(head, without=self.claim.path)
        seen = [lines_of(attempt.output) for attempt in found.on_head]
        steady, now = set.intersection(*seen), lines_of(without.output)
        return without.outcome == "failed" and steady <= now and len(now) <= max(map(len, seen))

    async def attempt(self, commit: str, *, without: str | None = None) -> ReproductionRun:
        claim, checkout = self.claim, await self.fresh(commit)
        if claim.docs and not await self._is_documented(checkout):
            return ReproductionRun("moot", f"{claim.docs.path} does not have the quoted words.")
        try:
            file = checkout.resolve(claim.test_file)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(self.test, "utf-8")
            if without:
                checkout.resolve(without).unlink()
        except (OutsideCheckout, OSError):
            return ReproductionRun("void", "The test's file cannot be put in place.")
        run = await run_suite(self.sandbox, checkout, Suite("", claim.command), TEST_SECONDS)
        if changed := set(tampered(await checkout.diff())) - {claim.test_file, without}:
            return ReproductionRun("void", f"Running it changes {min(map(str, changed))}.")
        if run.problem:
            return ReproductionRun("void", f"Its command {run.problem}.")
        if "failed" in (run.status, *run.tests.values()):
            return ReproductionRun("failed", run.excerpt)
        return ReproductionRun("passed") if run.passed else ReproductionRun("void", "It does not load.")

    async def _is_documented(self, checkout: Checkout) -> bool:
        assert self.claim.docs
        content = await checkout.mirror.read(checkout.commit, self.claim.docs.path, LARGEST_DOCUMENT) or b""
        return " ".join(self.claim.docs.quote.split()) in " ".join(content.decode(errors="replace").split())
