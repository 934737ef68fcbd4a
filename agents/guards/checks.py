"""The guards on a whole plan and on a whole diff: names, size, content and symlinks."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from types import MappingProxyType

from autodev.agents.guards.credentials import find_credentials
from autodev.agents.guards.rules import (
    CHANGES_SUBMODULE,
    COMPLEXITIES,
    Rules,
    Violation,
    blocking_pattern,
    check_path,
    matches,
    normalise,
    shown,
    violation,
)
from autodev.agents.workspace import Diff, FileChange
from autodev.agents.workspace.diff import FormChange
from autodev.agents.workspace.git import EXECUTABLE, FILE, GITLINK, SYMLINK

# A row of equals signs alone is left out: it also underlines headings.
_CONFLICT_MARKER = r"(?:<{7}|>{7}|\|{7}) "
_LFS_POINTER_LINE = r"version https://git-lfs\.github\.com/spec/v1|oid sha256:[0-9a-f]{64}|size \d+"
_MOST_HOPS = 40
_GARBLED = (
    "is not UTF-8, and some of its letters have been overwritten with U+FFFD. Get them back with "
    "`git show HEAD:PATH`, and edit it with a tool that leaves other bytes alone, such as `LC_ALL=C sed`."
)

_SIDE_EFFECTS: Mapping[FormChange, str] = {
    "encoding": "has another encoding than before, or has lost letters",
    "byte-order mark": "has lost or gained a byte-order mark",
    "line ends": "has other line ends (CRLF or LF) than before",
    "executable": "is no longer executable",
    "symlink": "was a symlink, and is now a plain file",
}


def check_plan(complexity: str, files: Iterable[str], rules: Rules) -> list[Violation]:
    paths = list(dict.fromkeys(map(normalise, files)))
    violations = [broken for path in paths if (broken := check_path(path, rules))]
    if complexity not in COMPLEXITIES[: COMPLEXITIES.index(rules.max_complexity) + 1]:
        message = f"The plan is of size {complexity}, and the limit is {rules.max_complexity}."
        violations.append(_too_large("max_complexity", message))
    counted = [path for path in paths if not matches(path, rules.uncounted_paths)]
    return [*violations, *_over("max_files", len(counted), rules.max_files, "The plan changes {} files")]


def check_diff(
    diff: Diff, rules: Rules, *, planned: Collection[str], earlier: Mapping[str, int] = MappingProxyType({})
) -> list[Violation]:
    """The rules that a diff breaks. `earlier`, the `counted_lines` of AutoDev's other commits, adds to the totals."""
    plan = set(map(normalise, planned))
    violations = [
        *(broken for file in diff.files for broken in _check_names(file, rules, plan)),
        *check_symlinks(diff, rules),
        *(broken for file in diff.files for broken in check_content(file, rules)),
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
            yield violation("submodule", path, CHANGES_SUBMODULE)
        elif broken := check_path(path, rules):
            yield broken
        elif rules.plan_files_only and path not in plan:
            problem = "is not in the plan. Undo the change, or amend the plan and give the reason."
            yield violation("plan_files_only", path, problem)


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
        yield _too_large(rule, f"{finding.format(f'{amount:,}')}, and the limit is {limit:,}.")


def _too_large(rule: str, excess: str) -> Violation:
    advice = f"Make the change smaller or split the request; a maintainer can also raise `{rule}`."
    return Violation(rule, None, f"{excess} {advice}", excess)


def check_content(file: FileChange, rules: Rules) -> Iterator[Violation]:
    if marker := next((number for number, line in file.added_lines if re.match(_CONFLICT_MARKER, line)), None):
        yield violation("conflict_marker", file.path, f"has a conflict marker at line {marker}. Finish resolving it.")
    if "garbled" in file.form:
        yield violation("encoding", file.path, _GARBLED)
    if file.lfs and file.new_mode in (FILE, EXECUTABLE) and not _keeps_pointer(file):
        yield violation("lfs", file.path, "is stored in Git LFS, to which AutoDev cannot upload. Leave it as it was.")
    if rules.scan_credentials:
        text = file.binary_content.decode(errors="replace") + "\n".join(line for _, line in file.added_lines)
        for kind, offset in find_credentials(text):
            where = "" if file.binary else " at line {}".format(file.added_lines[text.count("\n", 0, offset)][0])
            advice = "Remove it: read it from the environment, or use an obvious placeholder."
            yield violation("credential", file.path, f"has what looks like {kind}{where}. {advice}")


def _keeps_pointer(file: FileChange) -> bool:
    if file.binary:
        return not file.added_bytes
    return all(re.fullmatch(_LFS_POINTER_LINE, line) for _, line in file.added_lines)


def check_symlinks(diff: Diff, rules: Rules) -> Iterator[Violation]:
    """Hold the path rules for both names of a file to which a symlink leads."""
    changed = {path for file in diff.files for path in file.paths}
    changed_links = {path for file in diff.files if SYMLINK in (file.old_mode, file.new_mode) for path in file.paths}
    links = {**diff.symlinks, **{file.path: file.symlink_target for file in diff.files if file.symlink_target}}
    for link in links:
        route, end = follow(link, links)
        if culprit := next((step for step in route if step in changed_links), None):
            if end is None:
                yield _bad_link(culprit, f"makes the symlink {shown(link)} leave the repository, or loop")
            elif blocked := next((step for step in route if blocking_pattern(f"{step}/", rules)), None):
                yield _bad_link(culprit, f"links {shown(link)} with the blocked path {shown(blocked)}")
        if end:
            for path in changed:
                alias = link + path.removeprefix(end)
                if f"{path}/".startswith(f"{end}/") and blocking_pattern(alias, rules):
                    yield _bad_link(path, f"is also the blocked path {shown(alias)}, through a symlink")


def follow(link: str, links: Mapping[str, str]) -> tuple[list[str], str | None]:
    """Every path on the way from `link`, and where it ends: None if that is outside the repository or nowhere."""
    route: list[str] = []
    here: list[str] = []
    ahead, hops = link.split("/"), 0
    while ahead:
        part = ahead.pop(0)
        if part.lower() == ".git" or (part == ".." and not here):
            return route, None
        if part == "..":
            here.pop()
        elif part not in ("", "."):
            route.append(step := "/".join([*here, part]))
            if step not in links:
                here.append(part)
                continue
            hops += 1
            if links[step].startswith("/") or hops > _MOST_HOPS:
                return route, None
            ahead = links[step].split("/") + ahead
    return route, "/".join(here)


def _bad_link(path: str, problem: str) -> Violation:
    return violation("symlink", path, f"{problem}. Undo that change.")


def side_effects(diff: Diff) -> list[str]:
    """What an agent may have done to files without knowing. Each can be meant, so it is asked and not refused."""
    return [
        f"{shown(file.path)} {words}."
        for file in diff.files
        for change, words in _SIDE_EFFECTS.items()
        if change in file.form
    ]
