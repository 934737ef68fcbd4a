"""The framework. What is exported here keeps working in every later release; the modules below are private."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autodev.app.core.delivery import Rejected as Rejected
    from autodev.app.core.errors import ConfigError as ConfigError
    from autodev.app.core.errors import Ignored as Ignored
    from autodev.app.core.errors import ModelError as ModelError
    from autodev.app.core.errors import OverBudget as OverBudget
    from autodev.app.core.errors import RetryLater as RetryLater
    from autodev.app.framework.context import Context as Context
    from autodev.app.framework.router import Router as Router
    from autodev.app.framework.settings import Settings as Settings
    from autodev.app.framework.webhooks import Event as Event
    from autodev.app.framework.webhooks import Request as Request
    from autodev.app.framework.webhooks import Response as Response
    from autodev.app.github.models import Role as Role
    from autodev.app.github.text import escape as escape
    from autodev.app.store.storage import Storage as Storage

# Imported on use: `autodev --help`, and pytest in any project that has AutoDev installed, pass through this file.
_EXPORTS = {
    "core.delivery": ("Rejected",),
    "core.errors": ("ConfigError", "Ignored", "ModelError", "OverBudget", "RetryLater"),
    "framework.context": ("Context",),
    "github.models": ("Role",),
    "framework.router": ("Router",),
    "framework.settings": ("Settings",),
    "framework.webhooks": ("Event", "Request", "Response"),
    "github.text": ("escape",),
    "store.storage": ("Storage",),
}

if not TYPE_CHECKING:  # A type checker would take any misspelt name for an export.
    __all__ = sorted(name for names in _EXPORTS.values() for name in names)

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
