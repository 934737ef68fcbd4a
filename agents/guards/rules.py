"""The guards' settings, what a guard reports, and which paths may be changed."""

import posixpath
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from pathspec import GitIgnoreSpec

from autodev.agents.languages import every
from autodev.agents.sandbox_paths import WORKDIR

COMPLEXITIES = ("XS", "S", "M", "L", "XL")
CHANGES_SUBMODULE = "changes a submodule. Undo that; a person must make it."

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


def violation(rule: str, path: str, problem: str) -> Violation:
    """A rule that one file breaks. `problem` goes on from the file's name."""
    return Violation(rule, path, f"{shown(path)} {problem}")


def check_path(path: str, rules: Rules) -> Violation | None:
    name = normalise(path)
    parts = name.lower().split("/")
    if parts[0] in ("", ".", "..") or ".git" in parts:
        return violation("outside", path, "is not a file of the repository. Give a path from its root.")
    if ".gitmodules" in parts:
        return violation("submodule", path, CHANGES_SUBMODULE)
    if pattern := blocking_pattern(name, rules):
        advice = "Leave it as it was; if it has to change, a person must do that or change `blocked_paths`."
        return violation("blocked_paths", path, f"is blocked by the pattern {shown(pattern)}. {advice}")
    if rules.allowed_paths and not matches(name, rules.allowed_paths):
        folders = ", ".join(map(shown, rules.allowed_paths))
        advice = "Leave it as it was, or have a maintainer allow it."
        return violation("allowed_paths", path, f"is outside `allowed_paths` ({folders}). {advice}")
    if rules.profile_paths and not matches(name, rules.profile_paths):
        folders = ", ".join(map(shown, rules.profile_paths))
        return violation("risk_profile", path, f"is outside {folders}, to which `risk_profile` keeps changes.")
    return None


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
