"""Stores the budget that a writer grants a task, and works out the task's own caps from it."""

from autodev.app.core.spending import owner_account
from autodev.app.core.task import Task
from autodev.app.framework.service import Service
from autodev.handlers.task.budget import Cap, Grant, Spending, shared_caps, task_budget
from autodev.handlers.task.settings import BotSettings

# Kept beside the task and not in its data, so that a grant takes effect in mid-step and outlasts a retry.
GRANT, WARNED = "budget", "budget-warned"


async def grant_of(service: Service, task: Task) -> Grant | None:
    stored = await service.storage(task.id).get(GRANT)
    return Grant.model_validate(stored) if stored else None


async def give_grant(service: Service, task: Task, grant: Grant) -> None:
    """Store the grant. Of two comments that are handled out of order, the later one stands."""
    await service.storage(task.id).update(
        GRANT, lambda old: old if old and 0 < grant.sequence < old["sequence"] else grant.model_dump()
    )


async def spending_of(service: Service, task: Task) -> Spending:
    grant = await grant_of(service, task)
    budget = task_budget(service.settings_of(BotSettings), grant.usd if grant else None)
    return Spending(await service.storage(task.id).spent(), budget, grant)


async def own_caps(service: Service, task: Task, conversation: str) -> list[Cap]:
    """The task's cap and the agent's. A grant is for the task, so one agent may use all of it."""
    settings, grant = service.settings_of(BotSettings), await grant_of(service, task)
    budget = task_budget(settings, grant.usd if grant else None)
    return [
        Cap("task", owner_account(task.id), budget),
        Cap("agent", f"agent:{task.id}:{conversation}", budget if grant else settings.agent_cap),
    ]


async def has_risen(service: Service, task: Task, reached: Cap) -> bool:
    """Whether a cap that stopped the task has since been raised or renewed."""
    now, repository = service.clock.now(), task.subject.repository
    shared = shared_caps(service.settings_of(BotSettings), repository.id if repository else None, now)
    present = [*await own_caps(service, task, ""), *shared]
    renewed = reached.renews_at is not None and now >= reached.renews_at
    return renewed or any(cap.scope == reached.scope and cap.usd > reached.usd for cap in present)
