"""Holds model calls to their caps: a call reserves the most that it can cost, and then settles.

Here too are the budgets that writers grant, and the alert for a vendor's account that has run out.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass, field

from autodev.agents.models import AccountSpent, Usage, split_id
from autodev.agents.models.metered import OverBudget
from autodev.app import Storage
from autodev.app.core.errors import RetryLater
from autodev.app.core.logs import logger
from autodev.app.core.spending import Charge, Cost, owner_account
from autodev.app.core.task import RepositoryRef, Task
from autodev.app.framework.service import Service
from autodev.handlers.task.budget import Cap, Grant, Spending, shared_caps, task_budget
from autodev.handlers.task.settings import BotSettings

WARN_AT = 0.8
SETTLE_SECONDS = 15
# Kept beside the task and not in its data, so that a grant takes effect in mid-step and outlasts a retry.
GRANT, WARNED = "budget", "budget-warned"
ACCOUNT_RETRY_SECONDS = 900
# The ledger's name for a call that only asks whether there is money again.
PROBE = "account-check"
# Holds, for each back end whose account is spent, when that was first seen.
SPENT = "spent-accounts"
# Holds, for a task, the run and the number of its last pause for this cause.
ACCOUNT_PAUSE = "account-pause"

# For anybody to read, so without the vendor's words, which may name the account.
ACCOUNT_SPENT = "The operator's account with the model's vendor is out of credit or at its spending limit."
WAITING_FOR_ACCOUNT = (
    f"{ACCOUNT_SPENT} The operator has been alerted, and the work so far is kept. "
    f"I check every {ACCOUNT_RETRY_SECONDS // 60} minutes, and go on when the model answers again."
)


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
        return [*self.own_caps, *caps_now(self.service, self.repository)]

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


def caps_now(service: Service, repository: RepositoryRef | None) -> list[Cap]:
    """The caps that hold today for every model call about this repository."""
    return shared_caps(service.settings_of(BotSettings), repository.id if repository else None, service.clock.now())


async def standing(service: Service, caps: Sequence[Cap]) -> list[tuple[Cap, float]]:
    """Each cap with what has been spent against it, leaving out the calls that may still settle for less."""
    totals = await service.summaries.spent_from([cap.account for cap in caps])
    return [(cap, totals[cap.account]) for cap in caps]


async def charged(service: Service, caps: Sequence[Cap]) -> list[tuple[Cap, float]]:
    """Each cap with all that the ledger holds against it. People see this, as it agrees with tasks' costs."""
    totals = await service.summaries.charged_to([cap.account for cap in caps])
    return [(cap, totals[cap.account]) for cap in caps]


async def give_grant(service: Service, task: Task, grant: Grant) -> None:
    """Store the grant. Of two comments that are handled out of order, the later one stands."""
    await service.storage(task.id).update(
        GRANT, lambda old: old if old and 0 < grant.sequence < old["sequence"] else grant.model_dump()
    )


async def spending_of(service: Service, task: Task) -> Spending:
    return Spending(await service.storage(task.id).spent(), *await _budget_of(service, task))


async def _budget_of(service: Service, task: Task) -> tuple[float, Grant | None]:
    grant = Grant.model_validate(stored) if (stored := await service.storage(task.id).get(GRANT)) else None
    return task_budget(service.settings_of(BotSettings), grant.usd if grant else None), grant


async def own_caps(service: Service, task: Task, conversation: str) -> list[Cap]:
    """The task's cap and the agent's. A grant is for the task, so one agent may use all of it."""
    budget, grant = await _budget_of(service, task)
    for_agent = budget if grant else service.settings_of(BotSettings).agent_cap
    return [Cap("task", owner_account(task.id), budget), Cap("agent", f"agent:{task.id}:{conversation}", for_agent)]


async def has_risen(service: Service, task: Task, reached: Cap) -> bool:
    """Whether a cap that stopped the task has since been raised or renewed."""
    present = [*await own_caps(service, task, ""), *caps_now(service, task.subject.repository)]
    renewed = reached.renews_at is not None and service.clock.now() >= reached.renews_at
    return renewed or any(cap.scope == reached.scope and cap.usd > reached.usd for cap in present)


async def alert_spent_account(service: Service, spent: AccountSpent) -> None:
    """Raise one alert, however many calls are refused, until one is answered again."""
    back_end, now = split_id(spent.model_id)[0], service.clock.now()
    since = await service.storage(SPENT).update(back_end, lambda known: known or now)
    text = f"{service.redact(str(spent)).rstrip('.')}. Work waits until you add credit or raise the limit."
    if since == now:
        logger(__name__).error(text)
    await service.announce("alert", f"account:{back_end}:{since}", {"name": "account_spent", "text": text})


async def note_answer(service: Service, model_id: str, asked_at: float) -> None:
    """Note that the account has money again. A call that began before it ran out does not show that."""
    accounts, back_end = service.storage(SPENT), split_id(model_id)[0]
    if (since := await accounts.get(back_end)) and since < asked_at:
        await accounts.delete(back_end)
