"""Build the base with a change's tests laid over it."""

from dataclasses import dataclass

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.languages import language_of
from autodev.agents.workspace import Mirror
from autodev.agents.workspace.git import join_records


@dataclass(frozen=True)
class Version:
    """A tree to run tests on: a commit, and a patch to it."""

    tree: str
    commit: str
    patch: bytes = b""


async def lay_tests_over(mirror: Mirror, base: str, change: ChangedFiles) -> Version:
    git = mirror.git
    records = []
    for entry in change.entries:
        old, new = change.before.get(entry.path), change.after.get(entry.path)
        if entry.path in change.tests:
            records.append(f"{entry.new_mode or 0} {entry.blob}\t{entry.path}")
        elif old and new and (with_tests_of := language_of(entry.path).tests.with_tests_of):
            blob = await git.text("hash-object", "-w", "--stdin", stdin=with_tests_of(old, new))
            records.append(f"{entry.old_mode} {blob}\t{entry.path}")
    with git.scratch_index() as (scratch, _):
        await scratch.run("read-tree", base)
        await scratch.run("update-index", "-z", "--index-info", stdin=join_records(records))
        tree = await scratch.text("write-tree")
    return Version(tree, base, await mirror.patch(base, tree))
