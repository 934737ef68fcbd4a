"""After a restore, GitHub may show work that the database does not remember."""

from autodev.app.core.task import Task
from autodev.app.framework.service import Service, node_of
from autodev.app.store.restoring import OWNER, RESTORED_AT, asked_at

# For as long as GitHub logs a delivery, catching up can start a task that was already started before the loss.
LOGGED_SECONDS = 3 * 86400


async def may_be_behind(service: Service, task: Task) -> bool:
    """If so, look before every write: having no record of one does not mean that it was never made."""
    restored_at = await service.storage(OWNER).get(RESTORED_AT)
    return (
        restored_at is not None and await node_of(service).database.read(asked_at, task) < restored_at + LOGGED_SECONDS
    )
