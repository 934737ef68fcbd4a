"""Read a change from the mirror."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from autodev.agents.evidence.layout import on_test_side, scripts
from autodev.agents.evidence.recipes import recipes
from autodev.agents.evidence.results import Suite
from autodev.agents.workspace import Mirror
from autodev.agents.workspace.diff import DIFF_TREE, RawChange, parse_raw
from autodev.agents.workspace.git import EXECUTABLE, FILE

_LARGEST_SOURCE = 2_000_000


@dataclass(frozen=True)
class ChangedFiles:
    """The files that differ between two commits. `before` and `after` hold the text of those that exist there."""

    entries: list[RawChange]
    before: dict[str, bytes]
    after: dict[str, bytes]
    tests: Collection[str]
    mixed: Collection[str] = ()  # Product files with tests inside.
    scripts: Collection[str] = ()  # What the test commands start by name.

    @property
    def moves(self) -> dict[str, str]:
        """The earlier path of each file that was renamed and not edited."""
        gone = {source: path for path, source in self.before.items() if path not in self.after}
        return {path: gone[source] for path, source in self.after.items() if source in gone and path not in self.before}


async def read_change(mirror: Mirror, start: str, end: str, suites: Sequence[Suite]) -> ChangedFiles:
    git = mirror.git
    entries = list(parse_raw(await git.records(*DIFF_TREE, "-z", "--raw", "--end-of-options", start, end, "--")))
    old = {entry.path: entry.old_blob for entry in entries if entry.old_mode in (FILE, EXECUTABLE)}
    new = {entry.path: entry.blob for entry in entries if entry.new_mode in (FILE, EXECUTABLE)}
    sizes = await git.sizes([*old.values(), *new.values()])
    large = {path for side in (old, new) for path, blob in side.items() if sizes[blob] > _LARGEST_SOURCE}
    contents = await git.contents(blob for blob, size in sizes.items() if size <= _LARGEST_SOURCE)
    before, after = ({path: contents[blob] for path, blob in side.items() if path not in large} for side in (old, new))
    paths = [entry.path for entry in entries]
    started = scripts([*suites, *await recipes(mirror, start, suites), *await recipes(mirror, end, suites)])
    # A module that runs its own doctests is the product.
    started = {path for path in paths if path in started and b"testmod()" not in after.get(path, b"")}
    tests = on_test_side(paths, {*await mirror.files(end), *paths}) | started
    return ChangedFiles(entries, before, after, tests, scripts=started)
