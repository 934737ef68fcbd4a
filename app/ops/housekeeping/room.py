"""Whether there is room for what somebody wants to send in."""

import asyncio
import shutil

from autodev.app.framework.endpoints import Refusal
from autodev.app.framework.service import Service, node_of
from autodev.app.ops.housekeeping import disk
from autodev.app.ops.housekeeping.settings import GB, Housekeeping
from autodev.app.runtime.node import Node
from autodev.app.store import expiry


async def require_room(service: Service, size: int = 0) -> None:
    """Raises a `Refusal` unless so many more bytes fit within the cap and leave enough of the disk free."""
    if await _shortage(node := node_of(service), size):
        await disk.shrink_database(node)
        if shortage := await _shortage(node, size):
            raise Refusal(507, f"AutoDev has no room for this job, so nothing was stored or started. {shortage}")


async def _shortage(service: Node, size: int) -> str:
    limits = service.settings_of(Housekeeping)
    if (lasting := await _lasting(service)) + size > limits.max_disk_gb * GB:
        return (
            f"It keeps {lasting / GB:.3g} GB, and may keep {limits.max_disk_gb:g} GB. The operator can raise "
            "AUTODEV_MAX_DISK_GB, or lower AUTODEV_KEEP_TRANSCRIPTS_DAYS and run `autodev gc`."
        )
    if shutil.disk_usage(disk.data_folder(service)).free - size < limits.min_free_gb * GB:
        return (
            f"Under {limits.min_free_gb:g} GB of its disk would be free (AUTODEV_MIN_FREE_GB). "
            "The operator can run `autodev gc`, or enlarge the disk."
        )
    return ""


async def _lasting(service: Node) -> int:
    """What cannot go to make room. That leaves out the caches, which would also take long to measure."""
    spare = {str(kept.path) for kept in await disk.survey(service)}
    # PostgreSQL's own files never shrink, so their size would refuse for ever.
    remote = await service.database.read(expiry.stored_bytes) if service.database.shared else 0
    return remote + await asyncio.to_thread(disk.used, service, spare)
