"""The caps on spending, and a task's own budget."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import BaseModel

from autodev.handlers.task.settings import BotSettings

CapScope = Literal["agent", "task", "repository", "day", "month", "triage", "outsiders", "plugin", "backtest"]


@dataclass(frozen=True)
class Cap:
    """The most that one of the ledger's accounts may spend."""

    scope: CapScope
    account: str
    usd: float
    renews_at: float | None = None


class Grant(BaseModel):
    """A writer's `/autodev budget`."""

    usd: float
    by: str
    at: float
    sequence: int = 0


@dataclass(frozen=True)
class Spending:
    spent: float
    budget: float
    grant: Grant | None


def daily_cap(scope: CapScope, name: str, usd: float, now: float) -> Cap:
    """A cap that renews at midnight UTC."""
    day = datetime.fromtimestamp(now, UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return Cap(scope, f"{name}:{day:%Y-%m-%d}", usd, (day + timedelta(days=1)).timestamp())


def shared_caps(settings: BotSettings, repository_id: int | None, now: float) -> list[Cap]:
    """The caps on every model call, whoever makes it. The longest-lasting comes first."""
    month = datetime.fromtimestamp(now, UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    next_month = (month + timedelta(days=32)).replace(day=1).timestamp()
    caps = [
        Cap("month", f"month:{month:%Y-%m}", settings.max_monthly_usd, next_month),
        daily_cap("day", "day", settings.max_daily_usd, now),
    ]
    if repository_id:
        caps.append(daily_cap("repository", f"repository:{repository_id}", settings.max_repository_daily_usd, now))
    return caps


def task_budget(settings: BotSettings, granted: float | None) -> float:
    return min(granted or settings.max_cost_usd, settings.cost_ceiling)
