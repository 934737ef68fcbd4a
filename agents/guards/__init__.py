"""What AutoDev may change, decided by pure functions of a plan or a diff."""

from autodev.agents.guards.checks import check_diff, check_plan, counted_lines, side_effects
from autodev.agents.guards.rules import Rules, Violation, check_path

__all__ = ["Rules", "Violation", "check_diff", "check_path", "check_plan", "counted_lines", "side_effects"]
