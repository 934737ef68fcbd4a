"""Running an agent for a task: its journal and its meter are the task's rows."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from autodev.agents.instructions import read_instructions
from autodev.agents.loop import run_agent
from autodev.agents.models import Image, OverBudget, Usage
from autodev.agents.project import find_test_command
from autodev.agents.roles import Assignment, Brief, Request, Result, Role
from autodev.agents.tools import Bench
from autodev.agents.workspace import Checkout
from autodev.app.store.owned import Storage
from autodev.app.tasks.states import State
from autodev.app.tasks.task import AuditEvent, Json
from autodev.handlers.destinations.base import Halt
from autodev.handlers.steps.run import Run
from autodev.handlers.views import reasons


@dataclass(frozen=True)
class StoredJournal:
    storage: Storage
    name: str

    async def load(self) -> list[Json]:
        return await self.storage.transcript(self.name)

    async def append(self, entry: Json, files: bytes | None = None) -> None:
        await self.storage.append(self.name, entry, files)

    async def files(self) -> bytes | None:
        return await self.storage.blob(self.name)


@dataclass(frozen=True)
class LedgerMeter:
    storage: Storage
    cap: float
    agent: str

    async def reserve(self, model: str, usd: float) -> int:
        reservation = await self.storage.reserve(usd, self.cap, {"agent": self.agent, "model": model})
        if reservation is None:
            raise OverBudget
        return reservation

    async def settle(self, reservation: int, usage: Usage) -> None:
        await self.storage.settle(reservation, usage.usd, asdict(usage))


async def test_command(run: Run) -> str | None:
    mirror, trusted = run.destination.mirror, run.work.trusted
    return run.work.config.test_command or await find_test_command(
        await mirror.files(trusted), lambda path: mirror.read(trusted, path, 2**20)
    )


async def assignment(run: Run) -> Assignment:
    asked = run.work.asked
    images = [Image(kind, await run.storage.blob(f"image/{name}") or b"") for name, kind in asked.images.items()]
    return Assignment(
        Request(asked.title, asked.body, asked.comments, images),
        repository_instructions=await read_instructions(run.destination.mirror, run.work.trusted),
        instructions=run.work.config.instructions,
        test_command=await test_command(run),
    )


async def consult(
    run: Run, name: str, role: Role[Result], brief: Brief[Result], checkout: Checkout, objections: Sequence[str] = ()
) -> Result:
    """Start or resume the conversation called `name`. If the agent comes to no result, the task fails."""
    shop = run.shop
    shop.progress(f"The {role.name} is at work")
    ended = await run_agent(
        role,
        brief,
        Bench(checkout, shop.sandbox, run.rules, shop.progress),
        model=shop.model,
        options=shop.settings.agent_options(role.name),
        journal=StoredJournal(run.storage, name),
        meter=LedgerMeter(run.storage, shop.settings.max_cost_usd, role.name),
        objections=objections,
    )
    figures = {key: getattr(ended, key) for key in ("ending", "turns", "seconds", "input_hash", "output_hash")}
    summary = ended.reason or f"The {role.name} finished"
    run.events.append(AuditEvent(summary, role.name, {"conversation": name, **figures, **asdict(ended.usage)}))
    if ended.result is None:
        raise Halt(State.FAILED, reasons.agent_stopped(role.name, ended.reason))
    return ended.result
