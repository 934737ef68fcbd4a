"""The framework. What is exported here keeps working in every later release; the modules below are private."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autodev.app.core.delivery import Rejected
    from autodev.app.core.errors import ConfigError, ModelError, OverBudget, RetryLater
    from autodev.app.framework.context import Context
    from autodev.app.framework.router import Router
    from autodev.app.framework.settings import Settings
    from autodev.app.framework.webhooks import Event, Request, Response
    from autodev.app.github.models import Role
    from autodev.app.github.text import escape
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
_EXPORTS = {
    "core.delivery": ("Rejected",),
    "core.errors": ("ConfigError", "ModelError", "OverBudget", "RetryLater"),
    "framework.context": ("Context",),
    "github.models": ("Role",),
    "framework.router": ("Router",),
    "framework.settings": ("Settings",),
    "framework.webhooks": ("Event", "Request", "Response"),
    "github.text": ("escape",),
    "store.storage": ("Storage",),
}

if not TYPE_CHECKING:  # A type checker would take any misspelt name for an export.

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
