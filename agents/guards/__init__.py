"""What AutoDev may change, decided by pure functions of a path, a plan or a diff."""

import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import MappingProxyType
from typing import Literal, get_args

from pathspec import GitIgnoreSpec

from autodev.agents.guards.credentials import find_credentials
from autodev.agents.languages import every
from autodev.agents.sandbox_paths import WORKDIR
from autodev.agents.workspace import Diff, FileChange
from autodev.agents.workspace.diff import FormChange
from autodev.agents.workspace.git import EXECUTABLE, FILE, GITLINK, SYMLINK

Size = Literal["XS", "S", "M", "L", "XL"]
COMPLEXITIES = get_args(Size)
_CHANGES_SUBMODULE = "changes a submodule. Undo that; a person must make it."

DEFAULT_BLOCKED = (
    # Secrets
    *(".env*", "secrets/", "*.pem", "*.key"),
    # CI, and who must review
    *(".github/", ".gitlab-ci.yml", ".gitlab/", ".circleci/", ".buildkite/", ".ci/", ".gitea/", ".forgejo/"),
    *(".travis.yml", ".drone.yml", ".cirrus.yml", ".woodpecker*", ".semaphore/", ".teamcity/", ".tekton/"),
    *("Jenkinsfile*", "azure-pipelines*.y*ml", ".azure-pipelines/", "bitbucket-pipelines.yml"),
    *("appveyor.yml", ".appveyor.yml", "cloudbuild.y*ml", "buildspec.y*ml", "CODEOWNERS"),
    # Agents' instructions
    *("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", ".mcp.json"),
    *(".claude/", ".codex/", ".gemini/", ".cursor/", ".cursorrules", ".windsurf/", ".windsurfrules", ".clinerules"),
    # Containers
    *("Dockerfile", "Dockerfile.*", "Dockerfile-*", "*.dockerfile", "Containerfile", "Containerfile.*"),
    *("docker-compose*.y*ml", "compose.y*ml", "compose.*.y*ml"),
)

DEFAULT_UNCOUNTED = every(lambda language: language.lock_files)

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


@dataclass(frozen=True)
class Rules:
    """The limits on a change. Patterns are as in .gitignore, and no `allowed_paths` means all that is not blocked."""

    max_complexity: str = "S"
    max_files: int = 5
    max_diff_lines: int = 300
    allowed_paths: Sequence[str] = ()
    # A second such list, which the risk profile sets. A path must match both.
    profile_paths: Sequence[str] = ()
    blocked_paths: Sequence[str] = DEFAULT_BLOCKED
    uncounted_paths: Sequence[str] = DEFAULT_UNCOUNTED
    plan_files_only: bool = True
    scan_credentials: bool = True
    max_bytes: int = 500_000
    max_uncounted_bytes: int = 5_000_000

    def __post_init__(self) -> None:
        if self.max_complexity not in COMPLEXITIES:
            raise ValueError(f"max_complexity must be one of {', '.join(COMPLEXITIES)}, not {self.max_complexity!r}.")
        # A malformed pattern raises ValueError now, and not in the middle of a task.
        compiled((*self.allowed_paths, *self.blocked_paths, *self.uncounted_paths))


@lru_cache(maxsize=1024)
def compiled(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns)


@dataclass(frozen=True)
class Violation:
    """One broken rule. `path` is None when the change as a whole is at fault."""

    rule: str
    path: str | None
    message: str
    # For a size limit: the message without its advice.
    excess: str = ""


def shown(path: str) -> str:
    """A path for a message: on one line, and encodable whatever bytes its name has."""
    printable = "".join(c if c.isprintable() and c != "`" else "?" for c in path)
    return f"`{printable}`"


def some(names: Sequence[str], most: int = 10) -> str:
    """The first few names for a message, and a count of the rest."""
    return ", ".join(map(shown, names[:most])) + (f" and {len(names) - most} more" if names[most:] else "")


def violation(rule: str, path: str, problem: str) -> Violation:
    """A rule that one file breaks. `problem` goes on from the file's name."""
    return Violation(rule, path, f"{shown(path)} {problem}")


def check_path(path: str, rules: Rules) -> Violation | None:
    name = normalise(path)
    parts = name.lower().split("/")
    if parts[0] in ("", ".", "..") or ".git" in parts:
        return violation("outside", path, "is not a file of the repository. Give a path from its root.")
    if ".gitmodules" in parts:
        return violation("submodule", path, _CHANGES_SUBMODULE)
    if pattern := blocking_pattern(name, rules):
        offer = " AutoDev can only offer them a patch, from `workflow_edits`." * is_workflow(name)
        advice = f"Leave it as it was; if it has to change, a person must do that.{offer}"
        return violation("blocked_paths", path, f"is blocked by the pattern {shown(pattern)}. {advice}")
    if rules.allowed_paths and not matches(name, rules.allowed_paths):
        folders = ", ".join(map(shown, rules.allowed_paths))
        advice = "Leave it as it was, or have a maintainer allow it."
        return violation("allowed_paths", path, f"is outside `allowed_paths` ({folders}). {advice}")
    if rules.profile_paths and not matches(name, rules.profile_paths):
        folders = ", ".join(map(shown, rules.profile_paths))
        return violation("risk_profile", path, f"is outside {folders}, to which `risk_profile` keeps changes.")
    return None


def is_workflow(path: str) -> bool:
    return bool(re.fullmatch(r"\.github/workflows/[^/\n]+\.ya?ml", path))


def blocking_pattern(path: str, rules: Rules) -> str | None:
    """The pattern that blocks a path. Each is tried alone and from every folder, so `!` and anchors undo nothing."""
    parts = _fold(path).split("/")
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    for pattern in rules.blocked_paths:
        if any(matches(tail, [_fold(pattern)]) for tail in tails):
            return pattern
    return None


def matches(path: str, patterns: Sequence[str]) -> bool:
    # pathspec's expressions stop at a line break, which a file name may hold.
    return compiled(tuple(patterns)).match_file(path.replace("\n", "?"))


def normalise(path: str) -> str:
    return posixpath.normpath(path.removeprefix(f"{WORKDIR}/"))


def _fold(text: str) -> str:
    """A name as macOS compares it."""
    return unicodedata.normalize("NFC", text).casefold()


def check_plan(complexity: str, files: Iterable[str], rules: Rules) -> list[Violation]:
    """The rules that a plan breaks. It may name a blocked workflow, whose edit is then only offered as a patch."""
    named = dict.fromkeys(map(normalise, files))
    paths = [path for path in named if not (is_workflow(path) and blocking_pattern(path, rules))]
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
            yield violation("submodule", path, _CHANGES_SUBMODULE)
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
    finding = "Lock files and generated files add {} bytes"
    yield from _over("max_uncounted_bytes", uncounted, rules.max_uncounted_bytes, finding)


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
