"""A symlink gives a file a second name, and the path rules hold for both."""

from collections.abc import Iterator, Mapping

from autodev.agents.guards.paths import blocking_pattern
from autodev.agents.guards.rules import Rules, Violation, shown
from autodev.agents.workspace import Diff
from autodev.agents.workspace.git import SYMLINK

_MOST_HOPS = 40


def check_symlinks(diff: Diff, rules: Rules) -> Iterator[Violation]:
    changed = {path for file in diff.files for path in file.paths}
    changed_links = {path for file in diff.files if SYMLINK in (file.old_mode, file.new_mode) for path in file.paths}
    links = {**diff.symlinks, **{file.path: file.symlink_target for file in diff.files if file.symlink_target}}
    for link in links:
        route, end = follow(link, links)
        if culprit := next((step for step in route if step in changed_links), None):
            if end is None:
                yield _violation(culprit, f"makes the symlink {shown(link)} leave the repository, or loop")
            elif blocked := next((step for step in route if blocking_pattern(f"{step}/", rules)), None):
                yield _violation(culprit, f"links {shown(link)} with the blocked path {shown(blocked)}")
        if end:
            for path in changed:
                alias = link + path.removeprefix(end)
                if f"{path}/".startswith(f"{end}/") and blocking_pattern(alias, rules):
                    yield _violation(path, f"is also the blocked path {shown(alias)}, through a symlink")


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


def _violation(path: str, problem: str) -> Violation:
    return Violation("symlink", path, f"{shown(path)} {problem}. Undo that change.")
