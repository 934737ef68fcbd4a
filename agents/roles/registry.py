"""Every role. To add one, write a module with its `Role` or `CommandRole`, and name that here.

From the record come the role's settings, its label in metrics, its place in `autodev doctor`'s check of models, its
access to MCP servers, and a `CommandRole`'s command. Give a copy a new name and command, or it replaces the original.
"""

from pkgutil import resolve_name
from typing import Any

from autodev.agents.loop.role import Role

_RECORDS = (
    "planner:PLANNER",
    "coder:CODER",
    "fixer:FIXER",
    "reviewer:REVIEWER",
    "reproducer:REPRODUCER",
    "setup:SETUP",
    "splitter:SPLITTER",
    "researcher:RESEARCHER",
    "challenger:CHALLENGER",
    "qa:QA",
    "triager:TRIAGER",
    "issue_writer:WRITER",
    "director:DIRECTOR",
    "answerer:ANSWERER",
)

ROLES: dict[str, Role[Any]] = {role.name: role for role in (resolve_name(f"{__package__}.{each}") for each in _RECORDS)}
