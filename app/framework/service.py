"""What handlers, steps and resources may use of the running service. It has no database and no dispatcher."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any

from autodev.app.core.task import Task
from autodev.app.github.app import GitHubApp
from autodev.app.runtime.node import Node
from autodev.app.store import kill_switch, restoring
from autodev.app.store.storage import Storage
from autodev.app.store.summaries import Summaries

# For as long as GitHub logs a delivery, catching up can start a task that was already started before a restore.
LOGGED_SECONDS = 3 * 86400
# Owners that hold something for one plugin alone.
_PRIVATE = ("plugin", "once", "approvals", "schedules", "polls")


class Service:
    """What a plugin reaches as `ctx.service`. `supplied(Type)` lists supplies, and `named(Type)` maps them."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self.http = node.http
        self.clock = node.clock
        self.redact = node.redact
        self.settings = node.settings
        self.settings_of = node.settings_of
        self.resource = node.resource
        self.tasks = node.tasks
        self.summaries = Summaries(node.database, node.clock)
        self.works = node.works
        self.receive = node.receive
        self.announce = node.announce
        self.supplied = node.plugins.supplied
        self.named = node.plugins.named

    @property
    def github(self) -> GitHubApp:
        return self._node.github

    def storage(self, owner: str) -> Storage:
        """What is kept about a task, a subject or a topic. A plugin's own storage is `ctx.storage`."""
        if owner.partition(":")[0] in _PRIVATE:
            raise LookupError(f"The storage of {owner} is private")
        return self._node.storage(owner)

    def variables(self, *names: str) -> dict[str, str]:
        """Those of the named environment variables that are set, for names that no settings class can have."""
        return {name: value for name in names if (value := self._node.environ.get(name))}

    async def may_be_behind(self, task: Task) -> bool:
        """Whether a restore may have lost the record of a write for this task. If so, look before every write."""
        restored_at = await self.storage(restoring.OWNER).get(restoring.RESTORED_AT)
        if restored_at is None:
            return False
        return bool(await self._node.database.read(restoring.asked_at, task) < restored_at + LOGGED_SECONDS)

    async def is_paused(self, repository_id: int | None) -> bool:
        """Whether this repository is paused, or everything."""
        return await self._node.database.read(kill_switch.is_held, repository_id)


@dataclass(frozen=True)
class Resource:
    """A supply that each node opens at start-up, in order, and closes when it stops."""

    open: Callable[[Service], AbstractAsyncContextManager[Any]]


def node_of(service: Service) -> Node:
    """The node behind a `Service`, for the parts of `app` that are called with one. Not for plugins."""
    return service._node
