"""What AutoDev may change, decided by pure functions of a plan or a diff."""

from autodev.agents.guards.checks import check_diff, check_plan, counted_lines, side_effects
from autodev.agents.guards.rules import (
    COMPLEXITIES,
    DEFAULT_BLOCKED,
    DEFAULT_UNCOUNTED,
    Rules,
    Violation,
    blocking_pattern,
    check_path,
)

__all__ = [
    "COMPLEXITIES",
    "DEFAULT_BLOCKED",
    "DEFAULT_UNCOUNTED",
    "Rules",
    "Violation",
    "blocking_pattern",
    "check_diff",
    "check_path",
    "check_plan",
    "counted_lines",
    "side_effects",
]
