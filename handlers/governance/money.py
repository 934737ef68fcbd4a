"""The caps on spending, and the meter that holds model calls to them."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from autodev.agents.models import OverBudget, Usage
from autodev.app.errors import RetryLater
from autodev.app.service import Service
from autodev.app.store import ledger
from autodev.app.store.owned import Storage
from autodev.app.tasks.task import RepositoryRef
from autodev.handlers.settings import BotSettings

Scope = Literal["agent", "task", "repository", "day", "month", "triage", "plugin"]

WARN_AT = 0.8
SETTLE_SECONDS = 5


@dataclass(frozen=True)
class Cap:
    scope: Scope
    account: str
    usd: float
    renews_at: float = math.inf


class CapReached(OverBudget):
    def __init__(self, cap: Cap) -> None:
        super().__init__(f"The next model call could pass the {cap.scope} cap of ${cap.usd:.2f}.")
        self.cap = cap


def daily_cap(scope: Scope, name: str, usd: float, now: float) -> Cap:
    """Days and months are UTC's."""
    day = datetime.fromtimestamp(now, UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return Cap(scope, f"{name}:{day:%Y-%m-%d}", usd, (day + timedelta(days=1)).timestamp())


def shared_caps(settings: BotSettings, repository_id: int | None, now: float) -> list[Cap]:
    """Those that hold for every model call, whoever makes it. The longest-lasting comes first."""
    month = datetime.fromtimestamp(now, UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    next_month = (month + timedelta(days=32)).replace(day=1).timestamp()
    caps = [
        Cap("month", f"month:{month:%Y-%m}", settings.max_monthly_usd, next_month),
        daily_cap("day", "day", settings.max_daily_usd, now),
    ]
    if repository_id:
        caps.append(daily_cap("repository", f"repository:{repository_id}", settings.max_repository_daily_usd, now))
    return caps


def task_caps(settings: BotSettings, task_id: str, conversation: str, granted: float | None) -> list[Cap]:
    """`granted` is a writer's `/autodev budget`. It is for the task, so one agent may use all of it."""
    budget = task_budget(settings, granted)
    return [
        Cap("task", ledger.owner_account(task_id), budget),
        Cap("agent", f"agent:{task_id}:{conversation}", budget if granted else settings.max_agent_usd),
    ]


def task_budget(settings: BotSettings, granted: float | None) -> float:
    return min(granted or settings.max_cost_usd, settings.cost_ceiling)


@dataclass(frozen=True)
class LedgerMeter:
    service: Service
    storage: Storage
    agent: str
    repository: RepositoryRef | None
    # Beside the shared ones, which are worked out for each call, since a day may end in mid-run.
    own_caps: Sequence[Cap] = ()

    async def reserve(self, model: str, usd: float) -> int:
        repository_id = self.repository.id if self.repository else None
        shared = shared_caps(self.service.settings_of(BotSettings), repository_id, self.service.clock.now())
        caps = {cap.account: cap for cap in (*self.own_caps, *shared)}
        charge = ledger.Charge(self.agent, model, usd, repository_id)
        answer = await self.storage.reserve(charge, {name: cap.usd for name, cap in caps.items()})
        if isinstance(answer, int):
            return answer
        cap = caps[answer.account]
        # A task makes one call at a time, so what is unsettled in its own accounts stays so.
        if answer.passing and cap.renews_at < math.inf:
            raise RetryLater(SETTLE_SECONDS, "Waiting for other model calls to settle, this close to a cap.")
        raise CapReached(cap)

    async def settle(self, reservation: int, usage: Usage) -> None:
        await self.storage.settle(reservation, ledger.Cost(**asdict(usage)))


async def standing(service: Service, caps: Sequence[Cap]) -> list[tuple[Cap, float]]:
    """Each cap with what has been spent against it."""
    totals = await service.database.read(ledger.totals, [cap.account for cap in caps])
    return [(cap, totals[cap.account]) for cap in caps]
