"""The trees that tests are run on: the head with some part of the change taken back."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.hunks import Hunk
from autodev.agents.languages import language_of
from autodev.agents.workspace import Mirror
from autodev.agents.workspace.git import join_records


@dataclass(frozen=True)
class Version:
    """A tree to run tests on: a commit, and a patch to it."""

    name: str  # For messages.
    tree: str
    commit: str
    patch: bytes = b""


@dataclass(frozen=True)
class Versions:
    mirror: Mirror
    base: Version
    head: Version
    change: ChangedFiles

    async def without_product(self, *, new_files: bool = False, new_names: bool = False) -> Version:
        """The head with the product as the base has it, but for what the change only adds, if that is to be kept."""
        texts: dict[str, bytes | None] = {}
        for entry in self.change.entries:
            path, rules = entry.path, language_of(entry.path).tests
            if path not in self.change.product or (new_files and not entry.old_mode):
                continue
            old, new = self.change.before.get(path), self.change.after.get(path)
            texts[path] = None
            if old is not None and new is not None:
                text = rules.with_new_names(old, new) if new_names and rules.with_new_names else old
                text = rules.with_tests_of(text, new) if rules.with_tests_of else text
                texts[path] = None if text == old else text
        return await self._head_with("the base with the change's tests", texts)

    async def with_old_tests(self) -> Version:
        return await self._head_with("the head with the base's tests", dict.fromkeys(self.change.tests))

    async def without(self, hunk: Hunk) -> Version:
        name = f"the head without {hunk.path}:{hunk.new.start + 1}"
        return await self._head_with(name, {hunk.path: hunk.undone(self.change)})

    def new_names(self) -> set[str]:
        """The words that a file of the product has only after the change."""
        before, after = self.change.before, self.change.after
        return {word for path in self.change.product for word in _words(after.get(path)) - _words(before.get(path))}

    async def _head_with(self, name: str, texts: Mapping[str, bytes | None]) -> Version:
        """The head with these files' text replaced. None stands for the file as the base has or lacks it."""
        git, entries = self.mirror.git, [entry for entry in self.change.entries if entry.path in texts]
        if not entries:
            return self.head
        if len(entries) == len(self.change.entries) and all(text is None for text in texts.values()):
            return self.base
        records = []
        for entry in sorted(entries, key=lambda entry: bool(entry.old_mode)):  # A file may have replaced a folder.
            text = texts[entry.path]
            blob = entry.old_blob if text is None else await git.text("hash-object", "-w", "--stdin", stdin=text)
            records.append(f"{entry.old_mode or 0} {blob}\t{entry.path}")
        with git.scratch_index() as (scratch, _):
            await scratch.run("read-tree", self.head.tree)
            await scratch.run("update-index", "-z", "--index-info", stdin=join_records(records))
            tree = await scratch.text("write-tree")
        return Version(name, tree, self.head.commit, await self.mirror.patch(self.head.tree, tree))


def _words(source: bytes | None) -> set[str]:
    return set(re.findall(r"[^\W\d]\w*", os.fsdecode(source or b"")))


async def lay_tests_over(mirror: Mirror, start: str, end: str, change: ChangedFiles) -> str:
    """The tree of `start` with the tests of `end`, and nothing else of it."""
    base, head = [Version(name, await mirror.tree(name), name) for name in (start, end)]
    rest = {entry.path for entry in change.entries}.difference(change.tests)
    return (await Versions(mirror, base, head, replace(change, product=rest)).without_product()).tree
