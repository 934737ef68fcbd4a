"""What a failed check has to say for itself."""

import asyncio
from pathlib import Path

from autodev.agents.digest import digest
from autodev.agents.roles.fixer import Failure
from autodev.app.github.repository import Repository
from autodev.handlers.task.verdict import Check


async def read_failure(repo: Repository, check: Check, log: Path) -> Failure | None:
    """None if there is nothing to go by. A headline such as "Build failed" is nothing."""
    if check.run is None:
        return None
    if check.workflow:
        if not await repo.ci.download_log(check.workflow, check.run, log):
            return None
    else:
        annotations = await repo.ci.annotations(check.run)
        if not (annotations or check.run.text.strip() or "\n" in check.run.summary.strip()):
            return None
        log.write_text("\n".join([check.run.summary, check.run.text, *annotations]), errors="replace")
    with log.open("rb") as file:
        excerpt = await asyncio.to_thread(digest, file)
    return Failure(check.name, excerpt, log) if excerpt.strip() else None
