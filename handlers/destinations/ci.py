"""A repository's CI on GitHub: its verdict on a commit, its logs, and running it again."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autodev.agents.digest import digest
from autodev.agents.roles.fixer import Failure
from autodev.app.github.repository import Repository
from autodev.handlers.task.verdict import Check, CiVerdict, judge

MAX_LOGS = 8


@dataclass(frozen=True)
class GitHubCi:
    repo: Repository
    # Its protection says which checks are required.
    base_branch: str
    ignore: Sequence[str]
    settle_seconds: float

    async def verdict(self, commit: str, waited: float = math.inf, *, draft: bool = False) -> CiVerdict:
        facts, own_app = await self.repo.ci.facts(commit, self.base_branch), (await self.repo.identity()).id
        return judge(facts, own_app=own_app, waited=waited, settle=self.settle_seconds, ignore=self.ignore, draft=draft)

    async def failed_on(self, commit: str) -> list[Check]:
        """The checks that have failed, whatever is still running."""
        return (await self.verdict(commit)).failures

    async def failed_in_merge_queue(self, number: int) -> list[Check]:
        commit = await self.repo.ci.merge_queue_commit(number)
        return await self.failed_on(commit) if commit else []

    async def rerun(self, checks: Sequence[Check]) -> bool:
        """Run the checks' jobs again, unless that was done before or is not permitted."""
        # GitHub counts the attempts, so a request whose answer was lost is not made twice.
        first_attempts = {check.workflow.id for check in checks if check.workflow and check.workflow.run_attempt == 1}
        started = [await self.repo.ci.rerun_failed_jobs(run_id) for run_id in sorted(first_attempts)]
        return any(started)

    async def logs(self, checks: Sequence[Check], folder: Path) -> list[Failure]:
        """Save the checks' logs in `folder`, and return an excerpt of each that can be read."""
        reading = (self._log(check, folder / f"{n}.log") for n, check in enumerate(checks[:MAX_LOGS]))
        return [failure for failure in await asyncio.gather(*reading) if failure]

    async def _log(self, check: Check, log: Path) -> Failure | None:
        if check.run is None:
            return None
        if check.workflow:
            if not await self.repo.ci.download_log(check.workflow, check.run, log):
                return None
        else:
            annotations = await self.repo.ci.annotations(check.run)
            if not (annotations or check.run.text.strip() or "\n" in check.run.summary.strip()):
                return None  # A headline such as "Build failed" is nothing to go by.
            log.write_text("\n".join([check.run.summary, check.run.text, *annotations]), errors="replace")
        with log.open("rb") as file:
            excerpt = await asyncio.to_thread(digest, file)
        return Failure(check.name, excerpt, log) if excerpt.strip() else None
