"""Gives the dashboard each task's page, and the overview its spend against the caps."""

from collections.abc import Collection

from autodev.app import Router
from autodev.app.framework.page import Budget, Budgets
from autodev.app.framework.service import Service
from autodev.handlers.features.dashboard.setup_checks import SETUP_CHECKS
from autodev.handlers.features.dashboard.task_page import describe
from autodev.handlers.pipeline.hooks import Describe
from autodev.handlers.pipeline.spending import charged, standing
from autodev.handlers.task.budget import shared_caps
from autodev.handlers.task.settings import BotSettings

NAMES = {"day": "Today", "month": "This month"}


async def budgets(service: Service, repositories: Collection[tuple[int, str]], overall: bool) -> list[Budget]:
    """The spend against each cap: the overall ones first, and then the repositories that have spent most today."""
    settings, now = service.settings_of(BotSettings), service.clock.now()
    names = {cap: NAMES[cap.scope] for cap in reversed(shared_caps(settings, None, now)) if overall}
    names |= {shared_caps(settings, number, now)[-1]: f"{name} today" for number, name in repositories}
    found, settled = await charged(service, list(names)), dict(await standing(service, list(names)))
    found.sort(key=lambda pair: (1, -pair[1]) if pair[0].scope == "repository" else (0, 0))
    return [Budget(names[cap], spent, cap.usd, max(round(spent - settled[cap], 6), 0)) for cap, spent in found]


router = Router()
router.supply(Budgets(budgets), Describe(describe), *SETUP_CHECKS)
