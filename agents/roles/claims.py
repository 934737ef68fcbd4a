"""Run a challenger's test on code that the challenger has not touched."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from autodev.agents.evidence import Suite
from autodev.agents.evidence.reproduction import Reproduction, ReproductionRun, lines_of, reproduce
from autodev.agents.evidence.running import run_suite
from autodev.agents.roles.challenger import Claim, tampered
from autodev.agents.sandbox import Sandbox
from autodev.agents.workspace import Checkout, OutsideCheckout

TEST_SECONDS = 120
LARGEST_DOCUMENT = 2**22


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
