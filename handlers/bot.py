"""AutoDev's own bot, loaded through the entry point `autodev.plugins` like anybody's."""

from collections.abc import Iterable
from importlib import import_module

from autodev.app import Router
from autodev.app.framework.router import Announces, InOrder
from autodev.handlers import (
    check_run,
    commands,
    commit_comment,
    installation,
    issue_comment,
    issues,
    pull_request,
    pull_request_review,
)
from autodev.handlers.pipeline import kinds, waiting

# The modules in `features/` that hold a router. Nothing else names a feature, so its line is all that turns it on.
FEATURES = (
    "roles.router",
    "jobs.router",
    "goals.router",
    "chat.router",
    "trackers.router",
    "dashboard.router",
    "repositories.router",
    "backtest.router",
    "split",
    "revert",
    "verify.router",
    "lessons",
    "make_green",
    "review_all",
    "reproduce",
    "independent_approval",
    "metrics",
    "cleanup",
)
TASK_NEWS = ("opened", "ready", "approval", "budget", "attention", "completed", "failed", "cancelled")


def assemble(features: Iterable[str]) -> Router:
    bot = Router()
    bot.supply(InOrder(), Announces([*(f"task_{news}" for news in TASK_NEWS), "budget", "finding", "issue_opened"]))
    bot.include(issues.router, issue_comment.router, pull_request.router, pull_request_review.router)
    bot.include(check_run.router, installation.router, commands.router, commit_comment.router, kinds.router)
    bot.include(waiting.router)
    bot.include(*(import_module(f"autodev.handlers.features.{name}").router for name in features))
    return bot


router = assemble(FEATURES)
