"""Gathers the facts on which `policy` scores a plan or a diff."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from autodev.agents.guards import Rules, blocking_pattern
from autodev.agents.roles.planner import Plan
from autodev.agents.workspace import Diff
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.history import History
from autodev.handlers.task.policy import DEFAULT_PROTECTED, RiskFacts


def _protected(paths: Iterable[str], config: Config) -> list[str]:
    """The protected paths among these. They are matched as blocked paths are: at any depth and in any letter case."""
    rules = replace(Rules(), blocked_paths=(*DEFAULT_PROTECTED, *config.protected_paths))
    return sorted({path for path in paths if blocking_pattern(path, rules)})


def facts_of_plan(plan: Plan, config: Config, history: History, budget: float) -> RiskFacts:
    return RiskFacts(
        profile=config.risk_profile,
        size=plan.complexity,
        files=len(plan.files),
        protected=_protected(plan.files, config),
        record=history.stability,
        budget_usd=budget,
        estimate_usd=history.estimate(plan.complexity),
    )


def facts_of_diff(
    planned: RiskFacts, diff: Diff, counted: dict[str, int], earlier: Sequence[str], config: Config
) -> RiskFacts:
    """The plan's facts, corrected by the real diff.

    `counted` has the lines of each file that counts towards the limits, and `earlier` the files of earlier commits.
    """
    return planned.model_copy(
        update={
            "files": len(counted),
            "protected": _protected([*earlier, *(path for file in diff.files for path in file.paths)], config),
            "lines": sum(counted.values()),
            "removed_lines": sum(file.removed for file in diff.files if file.path in counted),
            "deleted_files": sum(file.status == "deleted" for file in diff.files),
        }
    )
