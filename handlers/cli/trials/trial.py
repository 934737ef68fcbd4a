"""Run cases one after another within a total budget, going on from whatever the output file holds."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from autodev.agents.workspace import GitError, Mirror
from autodev.handlers.cli.local import LocalTask
from autodev.handlers.cli.trials.attempt import Attempt, Stage, attempt
from autodev.handlers.cli.trials.examiner import Exam, Examiner
from autodev.handlers.cli.trials.marking import Ungradable, some
from autodev.handlers.cli.trials.results import Results, Status
from autodev.handlers.destinations.local import mirror_of

OUT_OF_BUDGET = "What is left of the budget is too little for the next case. Go on with a larger --budget."


@dataclass(frozen=True)
class Case:
    """The agents are given `request` and `base`, and nothing else."""

    id: str
    request: str
    source: str
    base: str
    exam: Callable[[], Awaitable[Exam]]


class _Stop(Exception):
    """No later case would fare better."""


@dataclass(frozen=True)
class Trial:
    environ: Mapping[str, str]
    examiner: Examiner
    stage: Stage
    results: Results
    budget: float
    cap: float
    say: Callable[[str], None]

    async def archive(self, source: str, ref: str) -> tuple[Mirror, str]:
        """The examiner's mirror of a repository, and the commit that was fetched into it."""
        archive = mirror_of(self.examiner.workspaces, source)
        [commit] = await archive.fetch(source, [ref])
        return archive, commit

    async def run(self, cases: Sequence[Case]) -> str:
        """Returns why it stopped early, if it did."""
        for number, case in enumerate(cases, 1):
            if self.results.of(case.id).finished:
                continue
            self.say(f"Case {number} of {len(cases)}: {case.id}")
            try:
                await self._run(case)
            except _Stop as stop:
                return str(stop)
            self.say(f"{case.id}: {self.results.of(case.id).status}. ${self.results.spent:.2f} spent in all")
        return ""

    async def _run(self, case: Case) -> None:
        stored = self.results.of(case.id)
        if stored.status == Status.TO_GRADE:
            return await self._grade(case, stored.patch)
        cap = min(self.cap, self.budget - self.results.spent)
        if cap <= 0 or (cap < self.cap and cap <= stored.outgrew_usd):
            raise _Stop(OUT_OF_BUDGET)
        made = await self._attempt(case, cap)
        if made.ending == "over budget" and cap < self.cap:
            self.results.update(case.id, reason="Stopped by the total budget.", outgrew_usd=cap)
            raise _Stop(OUT_OF_BUDGET)
        self.results.update(case.id, reason=made.reason)
        if made.ending == "model failed":
            raise _Stop(made.reason)
        if made.ending != "broke down":
            self.results.keep_patch(case.id, made.patch)
            await self._grade(case, made.patch)
        return None

    async def _attempt(self, case: Case, cap: float) -> Attempt:
        try:
            archive, _ = await self.archive(case.source, case.base)
        except GitError as error:
            return Attempt("broke down", f"Cannot fetch {case.base[:12]}: {error}")
        await self.stage.clear_for(archive, case.base)
        earlier, started = self.results.of(case.id), time.monotonic()

        def charge(usd: float) -> None:
            seconds = earlier.seconds + time.monotonic() - started
            self.results.update(case.id, cost_usd=earlier.cost_usd + usd, seconds=seconds, reason="Interrupted.")

        charge(0)  # An output file that cannot be written is found out before anything is paid.
        wanted = LocalTask(case.request, archive.path, start=case.base)
        return await attempt(
            wanted, self.examiner.config, self.environ, self.stage, cap=cap, charge=charge, say=self.say
        )

    async def _grade(self, case: Case, patch: bytes) -> None:
        """An empty patch is unsolved only where a patch could have been solved, or the rate would lean one way."""
        reason = self.results.of(case.id).reason
        try:
            exam = await case.exam()
            if patch and (unmet := await self.examiner.unmet(exam, patch)):
                status, reason = Status.UNSOLVED, f"Failing: {some(unmet)}."
            else:
                status = Status.SOLVED if patch else Status.UNSOLVED
        except (Ungradable, GitError) as error:
            status, reason = Status.NOT_GRADED, f"Tests: {error}. {reason}".strip()
        self.results.update(case.id, status=status, reason=reason)
