"""The meter that holds model calls to their caps: reserve the most that a call can cost, then settle."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass, field

from autodev.agents.models import OverBudget, Usage
from autodev.app import Storage
from autodev.app.core.errors import RetryLater
from autodev.app.core.logs import logger
from autodev.app.core.spending import Charge, Cost
from autodev.app.core.task import RepositoryRef
from autodev.app.framework.service import Service
from autodev.handlers.pipeline.budgets.account import PROBE, note_answer
from autodev.handlers.task.budget import Cap, shared_caps
from autodev.handlers.task.settings import BotSettings

WARN_AT = 0.8
SETTLE_SECONDS = 15


class CapReached(OverBudget):
    def __init__(self, cap: Cap) -> None:
        super().__init__(f"The next model call could pass the {cap.scope} cap of ${cap.usd:.2f}.")
        self.cap = cap


@dataclass(frozen=True)
class LedgerMeter:
    service: Service
    storage: Storage
    agent: str
    repository: RepositoryRef | None
    # Beside the shared ones, which are worked out for each call, since a day may end in mid-run.
    own_caps: Sequence[Cap] = ()
    # Told of each of `own_caps` that is 80% spent, after every call.
    warn: Callable[[Cap], Awaitable[None]] | None = None
    # The model and the time of each reservation that is not yet settled.
    _open: dict[int, tuple[str, float]] = field(default_factory=dict, init=False)

    def _caps(self) -> list[Cap]:
        repository_id = self.repository.id if self.repository else None
        shared = shared_caps(self.service.settings_of(BotSettings), repository_id, self.service.clock.now())
        return [*self.own_caps, *shared]

    async def reserve(self, model: str, usd: float) -> int:
        caps = {cap.account: cap for cap in self._caps()}
        charge = Charge(self.agent, model, usd, self.repository.id if self.repository else None)
        answer = await self.storage.reserve(charge, {name: cap.usd for name, cap in caps.items()})
        if isinstance(answer, int):
            self._open[answer] = (model, self.service.clock.now())
            return answer
        cap = caps[answer.account]
        # A task makes one call at a time, so what is unsettled in its own accounts stays so.
        if answer.passing and cap.renews_at:
            raise RetryLater(SETTLE_SECONDS, "Waiting for other model calls to settle, this close to a cap.")
        raise CapReached(cap)

    async def settle(self, reservation: int, usage: Usage) -> None:
        await self.storage.settle(reservation, Cost(**asdict(usage)))
        model, asked_at = self._open.pop(reservation)
        if usage != Usage() and self.agent != PROBE:
            await note_answer(self.service, model, asked_at)
        for cap, spent in await standing(self.service, self._caps()):
            if spent < WARN_AT * cap.usd:
                continue
            if cap.renews_at:
                await self._warn_operator(cap, spent)
            elif self.warn:
                await self.warn(cap)

    async def _warn_operator(self, cap: Cap, spent: float) -> None:
        key, warnings = f"{cap.account}:{cap.usd}", self.service.storage("budget-warnings")
        name = cap.account.rpartition(":")[0]
        if await warnings.get(name) != key:
            figures = {"scope": cap.scope, "spent_usd": round(spent, 2), "cap_usd": cap.usd, "renews_at": cap.renews_at}
            logger(__name__).warning("80% of a cap is spent", account=cap.account, **figures)
            await self.service.announce("budget", key, figures, self.repository if cap.scope == "repository" else None)
            await warnings.put(name, key)


async def standing(service: Service, caps: Sequence[Cap]) -> list[tuple[Cap, float]]:
    """Each cap with what has been spent against it."""
    totals = await service.summaries.spent_from([cap.account for cap in caps])
    return [(cap, totals[cap.account]) for cap in caps]
