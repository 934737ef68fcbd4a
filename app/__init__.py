"""The framework. What is exported here keeps working in every later release; the modules below are private."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autodev.app.core.delivery import Rejected
    from autodev.app.core.errors import RetryLater
    from autodev.app.framework.context import Context
    from autodev.app.framework.errors import ConfigError, ModelError, OverBudget
    from autodev.app.framework.markdown import escape
    from autodev.app.framework.permissions import Role
    from autodev.app.framework.router import Router
    from autodev.app.framework.settings import Settings
    from autodev.app.framework.webhooks import Event, Request, Response
    from autodev.app.store.storage import Storage

__all__ = [
    "ConfigError",
    "Context",
    "Event",
    "ModelError",
    "OverBudget",
    "Rejected",
    "Request",
    "Response",
    "RetryLater",
    "Role",
    "Router",
    "Settings",
    "Storage",
    "escape",
]

# Imported on use: `autodev --help`, and pytest in any project that has AutoDev installed, pass through this file.
_HOMES = {
    "ConfigError": "framework.errors",
    "Context": "framework.context",
    "Event": "framework.webhooks",
    "ModelError": "framework.errors",
    "OverBudget": "framework.errors",
    "Rejected": "core.delivery",
    "Request": "framework.webhooks",
    "Response": "framework.webhooks",
    "RetryLater": "core.errors",
    "Role": "framework.permissions",
    "Router": "framework.router",
    "Settings": "framework.settings",
    "Storage": "store.storage",
    "escape": "framework.markdown",
}

if not TYPE_CHECKING:  # A type checker would take any misspelt name for an export.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
