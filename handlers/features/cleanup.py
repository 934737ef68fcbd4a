"""Tell housekeeping what the bot keeps on disk, and which old tasks it still needs."""

import asyncio
import contextlib
import hashlib
import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from pydantic import Field, NonNegativeFloat

from autodev.agents.environment import prefixes
from autodev.agents.environment.builder import UNUSED_KEPT
from autodev.agents.workspace import Mirror, Workspaces
from autodev.agents.workspace.folders import delete
from autodev.agents.workspace.worktree import Worktree
from autodev.app import Router
from autodev.app.core.retention import WorkingFiles
from autodev.app.core.settings import FromEnvironment
from autodev.app.core.task import State, Task
from autodev.app.framework.service import Service
from autodev.app.ops.housekeeping.disk import DiskUser, InUse, Removable, data_folder
from autodev.app.ops.housekeeping.retention import KeepTask
from autodev.app.ops.housekeeping.settings import DAY
from autodev.handlers.pipeline.hooks import AfterLocalRun
from autodev.handlers.pipeline.per_repository import Slots, repository_storage
from autodev.handlers.task.settings import BotSettings

# A handler may read a mirror outside any step, and what was just built is about to be needed again.
JUST_USED = 600


class CheckoutSettings(FromEnvironment):
    """How long checkouts stay."""

    keep_succeeded_seconds: NonNegativeFloat = Field(DAY, description="The longest that a finished checkout stays.")


class _Disk:
    def __init__(self, service: Service) -> None:
        self.service, self.workspaces = service, Workspaces(data_folder(service))

    async def checkouts(self) -> list[Removable]:
        """List the checkouts, ended tasks' first. A live task can make its own again, but has to wait for that."""
        folders = self.workspaces.checkouts()
        tasks = {task.id: task for task in await self.service.tasks.with_ids(list(folders))}
        live = {name for name, task in tasks.items() if task.state.live}
        order = sorted(folders, key=lambda name: (name in live, -self._idle(folders[name])))
        return [self._checkout(name, folders[name], tasks.get(name)) for name in order]

    def _checkout(self, name: str, folder: Path, task: Task | None) -> Removable:
        failed = self.service.settings_of(BotSettings).keep_failed_seconds
        if task is None or task.state.live:
            expired = self._unused(folder, max(failed, DAY) if task else DAY)
        else:
            succeeded = self.service.settings_of(CheckoutSettings).keep_succeeded_seconds
            keep_for = failed if task.state == State.FAILED else succeeded
            over = self.service.clock.now() - task.changed_at > keep_for
            expired = f"its task has been {task.state.lower()} for over {_span(keep_for)}" if over else ""
        # One that is no task's own, such as set-up's, is made by a step that holds its mirror's lease.
        claim = partial(self._claim, name) if task else partial(self._claim, _lender(folder).stem, folder)
        return Removable(folder, expired, claim, partial(self._remove_checkout, name, task))

    async def _remove_checkout(self, name: str, task: Task | None) -> None:
        patch = await self.workspaces.unsaved(name)
        if patch is None and self.workspaces.existing(name):
            raise InUse("git cannot read it, so it may hold work that is stored nowhere else")
        if patch:  # By its hash, since each node may have left its own.
            blob = f"{task.run if task else 0}/left-in-checkout-{hashlib.sha256(patch).hexdigest()[:12]}"
            await self.service.storage(name).put_blob(blob, patch)
        await self.workspaces.remove(name)

    def caches(self) -> list[Removable]:
        """List the caches, longest unused first. Mirrors come last, since they cost the most to fetch again."""
        root = self.workspaces.root
        built = {path: path.name for path in (*root.glob("indexes/*"), *root.glob("locate/*"), *root.glob("trials/*"))}
        for folder in root.glob("environments/*"):  # Once it has no set-up left, it goes with its failures and drafts.
            built |= dict.fromkeys([*folder.glob("*.ready")] or [folder], unquote(folder.name).removeprefix("setup-"))
        mirrors = sorted(self.workspaces.mirrors(), key=lambda mirror: -self._idle(mirror.path))
        caches = [self._cache(path, lease) for path, lease in built.items()]
        caches += map(self._toolchain, root.glob(f"{prefixes.FOLDER}/*/"))
        return [
            *sorted(caches, key=lambda cache: -self._idle(cache.path)),
            *(self._cache(mirror.path, mirror.path.stem, mirror) for mirror in mirrors),
        ]

    def _cache(self, path: Path, lease: str, mirror: Mirror | None = None) -> Removable:
        async def remove() -> None:
            if mirror and self._borrowers(mirror):
                raise InUse("a new checkout is built on it")
            await self._throw_away(path)

        claim = partial(self._claim, lease, path)
        return Removable(
            path, self._unused(path, UNUSED_KEPT), claim, remove, self._borrowers(mirror) if mirror else ()
        )

    def _toolchain(self, path: Path) -> Removable:
        claim = partial(self._hold, partial(prefixes.unused, path), path)
        return Removable(path, self._unused(path, UNUSED_KEPT), claim, partial(self._throw_away, path))

    def litter(self) -> list[Removable]:
        """Temporary folders that a killed process left."""
        old = {path: why for path in self.workspaces.root.glob("tmp????????") if (why := self._unused(path, DAY))}
        return [
            Removable(path, why, contextlib.nullcontext, partial(self._throw_away, path)) for path, why in old.items()
        ]

    def _borrowers(self, mirror: Mirror) -> list[Path]:
        return [folder for folder in self.workspaces.checkouts().values() if _lender(folder) == mirror.path]

    async def _throw_away(self, path: Path) -> None:
        """Delete a file or folder. It is renamed first, so that half of it is never taken for the whole."""
        await asyncio.to_thread(delete, path.rename(self.workspaces.root / f"tmp{secrets.token_hex(4)}"))

    def _claim(self, lease: str, cache: Path | None = None) -> AbstractContextManager[None]:
        return self._hold(partial(self.workspaces.unused, lease), cache)

    @contextlib.contextmanager
    def _hold(self, lock: Callable[[], AbstractContextManager[bool]], cache: Path | None) -> Iterator[None]:
        with lock() as unused:
            if not unused or (cache and self._idle(cache) < JUST_USED):
                raise InUse("it is in use")
            yield

    def _idle(self, path: Path) -> float:
        try:
            return self.service.clock.now() - path.lstat().st_mtime
        except FileNotFoundError:
            return 0

    def _unused(self, path: Path, seconds: float) -> str:
        return f"not used for {_span(seconds)}" if self._idle(path) > seconds else ""


def _lender(checkout: Path) -> Path:
    return Worktree(checkout).borrowed.resolve().parent


def _span(seconds: float) -> str:
    return f"{seconds / DAY:.3g} days" if seconds > 2 * DAY else f"{seconds / 3600:.3g} hours"


async def survey(service: Service) -> list[Removable]:
    disk = _Disk(service)
    return [*disk.litter(), *await disk.checkouts(), *await asyncio.to_thread(disk.caches)]


async def compact(service: Service) -> None:
    workspaces = Workspaces(data_folder(service))
    for mirror in workspaces.mirrors():
        if mirror.scattered:
            async with workspaces.using("repack", mirror):
                await mirror.repack()


async def expire_caches(service: Service) -> None:
    """Delete unused caches after a command that ran one task, since no service ever sweeps them."""
    for kept in await asyncio.to_thread(_Disk(service).caches):
        if kept.expired:
            with contextlib.suppress(InUse, OSError), kept.claim():
                await kept.remove()


async def is_needed(service: Service, task: Task) -> bool:
    """Whether its pull request is still open, or it is a part of a split that is still live."""
    if (repository := task.subject.repository) is None:
        return False
    slots = Slots.model_validate(await repository_storage(service, repository).get("slots") or {})
    # The stored JSON, since the task may be a plugin's.
    parents = await service.tasks.with_ids([task.data.get("terms", {}).get("parent") or ""])
    return task.id in slots.holders or any(parent.state.live for parent in parents)


def count_checkouts(service: Service) -> int:
    return sum(1 for _ in service.settings.data_dir.expanduser().glob("checkouts/*.run"))


router = Router()
router.supply(WorkingFiles("images", ["image/%", "%/%.png"]), WorkingFiles("stored test runs", ["%/baseline-%"]))
router.supply(DiskUser(survey, compact, count_checkouts), KeepTask(is_needed), AfterLocalRun(expire_caches))
