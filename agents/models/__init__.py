"""One interface to language models. Back ends import their SDK, so each is imported by its own name."""

from autodev.agents.models.conversation import (
    Conversation,
    Image,
    Reply,
    Stop,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
    UserTurn,
)
from autodev.agents.models.interface import (
    AccountSpent,
    ContextFull,
    Effort,
    ImageRefused,
    Model,
    ModelError,
    ModelUnavailable,
    Progress,
)
from autodev.agents.models.metered import RETRY_WAITS, Meter, OverBudget, ask
from autodev.agents.models.prices import Price

__all__ = [
    "RETRY_WAITS",
    "AccountSpent",
    "ContextFull",
    "Conversation",
    "Effort",
    "Image",
    "ImageRefused",
    "Meter",
    "Model",
    "ModelError",
    "ModelUnavailable",
    "OverBudget",
    "Price",
    "Progress",
    "Reply",
    "Stop",
    "ToolCall",
    "ToolResult",
    "ToolSpec",
    "Usage",
    "UserTurn",
    "ask",
]
