"""Which paths may be changed."""

import posixpath
import unicodedata
from collections.abc import Sequence

from autodev.agents.guards.rules import Rules, Violation, compiled, shown
from autodev.agents.sandbox_paths import WORKDIR


def check_path(path: str, rules: Rules) -> Violation | None:
    name = normalise(path)
    parts = name.lower().split("/")
    if parts[0] in ("", ".", "..") or ".git" in parts:
        return Violation("outside", path, f"{shown(path)} is not a file of the repository. Give a path from its root.")
    if ".gitmodules" in parts:
        return submodule_violation(path)
    if pattern := blocking_pattern(name, rules):
        return Violation(
            "blocked_paths",
            path,
            f"{shown(path)} is blocked by the pattern {shown(pattern)}. Leave it as it was; "
            "if it has to change, a person must do that or change `blocked_paths`.",
        )
    if rules.allowed_paths and not matches(name, rules.allowed_paths):
        return Violation(
            "allowed_paths",
            path,
            f"{shown(path)} is outside `allowed_paths` ({', '.join(map(shown, rules.allowed_paths))}). "
            "Leave it as it was, or have a maintainer allow it.",
        )
    if rules.profile_paths and not matches(name, rules.profile_paths):
        folders = ", ".join(map(shown, rules.profile_paths))
        return Violation(
            "risk_profile", path, f"{shown(path)} is outside {folders}, to which `risk_profile` keeps changes."
        )
    return None


def submodule_violation(path: str) -> Violation:
    return Violation("submodule", path, f"{shown(path)} changes a submodule. Undo that; a person must make it.")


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
