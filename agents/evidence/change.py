"""Read a change from the mirror."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from autodev.agents.evidence.layout import on_test_side
from autodev.agents.evidence.results import Suite
from autodev.agents.workspace import Mirror
from autodev.agents.workspace.diff import DIFF_TREE, RawChange, parse_raw
from autodev.agents.workspace.git import EXECUTABLE, FILE, Git

_LARGEST_SOURCE = 2_000_000


@dataclass(frozen=True)
class Change:
    """`before` and `after` hold the text of the changed files that exist on that side."""

    entries: list[RawChange]
    before: dict[str, bytes]
    after: dict[str, bytes]
    tests: Collection[str]


def git_of(mirror: Mirror) -> Git:
    return Git(cwd=mirror.path, git_dir=mirror.path)


async def read_change(mirror: Mirror, start: str, end: str, suites: Sequence[Suite]) -> Change:
    git = git_of(mirror)
    entries = list(parse_raw(await git.records(*DIFF_TREE, "-z", "--raw", "--end-of-options", start, end, "--")))
    old = {entry.path: entry.old_blob for entry in entries if entry.old_mode in (FILE, EXECUTABLE)}
    new = {entry.path: entry.blob for entry in entries if entry.new_mode in (FILE, EXECUTABLE)}
    sizes = await git.sizes([*old.values(), *new.values()])
    large = {path for side in (old, new) for path, blob in side.items() if sizes[blob] > _LARGEST_SOURCE}
    contents = await git.contents(blob for blob, size in sizes.items() if size <= _LARGEST_SOURCE)
    before, after = ({path: contents[blob] for path, blob in side.items() if path not in large} for side in (old, new))
    paths = [entry.path for entry in entries]
    return Change(entries, before, after, on_test_side(paths, {*await mirror.files(end), *paths}, suites))
