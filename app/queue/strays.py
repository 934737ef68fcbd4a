"""A node that was thought dead may wake in mid-write, and its write may land after its successor's."""

from collections.abc import Awaitable, Callable
from typing import Any

from autodev.app.store import jobs, lease
from autodev.app.store.jobs import JobKind
from autodev.app.tasks.steps import Publication


class RepairingPublication(Publication):
    async def show(self, part: str, wanted: object, write: Callable[[Any], Awaitable[Any]]) -> None:
        try:
            await super().show(part, wanted, write)
        except BaseException:
            if held := lease.current():
                await self._repair_if_taken_over(part, held)
            raise

    async def _repair_if_taken_over(self, part: str, held: lease.Lease) -> None:
        """Forget what the part shows, so that the next publication looks at GitHub and puts it right."""
        database, task = self.service.database, self.task
        try:
            await database.read(held.check)
        except lease.TakenOver:
            with lease.holding(None):
                await self.storage.put(part, {})
                await database.write(
                    jobs.add, JobKind.PUBLISH, task.id, self.service.clock.now(), task.subject.repository
                )
