"""The guards on a whole plan and on a whole diff."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from types import MappingProxyType

from autodev.agents.guards.content import check_content
from autodev.agents.guards.paths import check_path, matches, normalise, submodule_violation
from autodev.agents.guards.rules import COMPLEXITIES, Rules, Violation, shown
from autodev.agents.guards.symlinks import check_symlinks
from autodev.agents.workspace import Diff, FileChange
from autodev.agents.workspace.git import GITLINK

_SMALLER = "Make the change smaller or split the request; a maintainer can also raise"


def check_plan(complexity: str, files: Iterable[str], rules: Rules) -> list[Violation]:
    paths = list(dict.fromkeys(map(normalise, files)))
    violations = [violation for path in paths if (violation := check_path(path, rules))]
    if complexity not in COMPLEXITIES[: COMPLEXITIES.index(rules.max_complexity) + 1]:
        message = f"The plan is of size {complexity}, and the limit is {rules.max_complexity}."
        violations.append(Violation("max_complexity", None, f"{message} {_SMALLER} `max_complexity`."))
    counted = [path for path in paths if not matches(path, rules.uncounted_paths)]
    return [*violations, *_over("max_files", len(counted), rules.max_files, "The plan changes {} files")]


def check_diff(
    diff: Diff, rules: Rules, *, planned: Collection[str], earlier: Mapping[str, int] = MappingProxyType({})
) -> list[Violation]:
    """The rules that a diff breaks. `earlier`, the `counted_lines` of AutoDev's other commits, adds to the totals."""
    plan = set(map(normalise, planned))
    violations = [
        *(violation for file in diff.files for violation in _check_names(file, rules, plan)),
        *check_symlinks(diff, rules),
        *(violation for file in diff.files for violation in check_content(file, rules)),
        *_check_size(diff, rules, earlier),
    ]
    return list(dict.fromkeys(violations))


def counted_lines(diff: Diff, rules: Rules) -> dict[str, int]:
    """Lines added plus lines removed, for each file that counts towards the limits."""
    return {file.path: file.added + file.removed for file in diff.files if _counts(file, rules)}


def _counts(file: FileChange, rules: Rules) -> bool:
    return not file.generated and not all(matches(path, rules.uncounted_paths) for path in file.paths)


def _check_names(file: FileChange, rules: Rules, plan: Collection[str]) -> Iterator[Violation]:
    for path in file.paths:
        if GITLINK in (file.old_mode, file.new_mode):
            yield submodule_violation(path)
        elif violation := check_path(path, rules):
            yield violation
        elif rules.plan_files_only and path not in plan:
            message = f"{shown(path)} is not in the plan. Undo the change, or amend the plan and give the reason."
            yield Violation("plan_files_only", path, message)


def _check_size(diff: Diff, rules: Rules, earlier: Mapping[str, int]) -> Iterator[Violation]:
    lines = counted_lines(diff, rules)
    renamed = {file.old_path for file in diff.files if file.path in lines}
    files = lines.keys() | (earlier.keys() - renamed)
    total = sum(lines.values()) + sum(earlier.values())
    yield from _over("max_files", len(files), rules.max_files, "The change touches {} files")
    yield from _over("max_diff_lines", total, rules.max_diff_lines, "The change adds and removes {} lines")
    counted = sum(file.added_bytes for file in diff.files if file.path in lines)
    uncounted = sum(file.added_bytes for file in diff.files) - counted
    yield from _over("max_bytes", counted, rules.max_bytes, "The change adds {} bytes")
    yield from _over(
        "max_uncounted_bytes", uncounted, rules.max_uncounted_bytes, "Lock files and generated files add {} bytes"
    )


def _over(rule: str, amount: int, limit: int, finding: str) -> Iterator[Violation]:
    if amount > limit:
        yield Violation(
            rule, None, f"{finding.format(f'{amount:,}')}, and the limit is {limit:,}. {_SMALLER} `{rule}`."
        )
