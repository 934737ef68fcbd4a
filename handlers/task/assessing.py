"""The facts that a plan, or a real diff, is scored on."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from autodev.agents.guards import Rules, blocking_pattern
from autodev.agents.roles.planner import Plan
from autodev.agents.workspace import Diff
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.history import History
from autodev.handlers.task.policy import DEFAULT_PROTECTED, Facts


def _protected(paths: Iterable[str], config: Config) -> list[str]:
    """Matched as blocked paths are: at any depth and in any letter case."""
    rules = replace(Rules(), blocked_paths=(*DEFAULT_PROTECTED, *config.protected_paths))
    return sorted({path for path in paths if blocking_pattern(path, rules)})


def of_plan(plan: Plan, config: Config, record: History, budget: float) -> Facts:
    return Facts(
        profile=config.risk_profile,
        size=plan.complexity,
        files=len(plan.files),
        protected=_protected(plan.files, config),
        record=record.stability,
        budget_usd=budget,
        estimate_usd=record.estimate(plan.complexity),
    )


def of_diff(planned: Facts, diff: Diff, counted: dict[str, int], earlier: Sequence[str], config: Config) -> Facts:
    """`counted` is the lines of each file that counts towards the limits; `earlier`, the files of earlier commits."""
    return planned.model_copy(
        update={
            "files": len(counted),
            "protected": _protected([*earlier, *(path for file in diff.files for path in file.paths)], config),
            "lines": sum(counted.values()),
            "removed_lines": sum(file.removed for file in diff.files if file.path in counted),
            "deleted_files": sum(file.status == "deleted" for file in diff.files),
        }
    )
