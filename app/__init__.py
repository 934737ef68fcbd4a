"""The service and the framework. What is exported here keeps working in every later release."""

from autodev.app.context import Context
from autodev.app.routing import Router

__all__ = ["Context", "Router"]
