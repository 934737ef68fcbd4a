"""The trees that tests are run on: the head with some part of the change taken back."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.code_lines import code_lines
from autodev.agents.evidence.hunks import Hunk
from autodev.agents.languages import language_of
from autodev.agents.workspace import Mirror
from autodev.agents.workspace.git import join_records

_TESTS_ALONE = "the base with the change's tests"
_STORE = ("hash-object", "-w", "--stdin")
_File = tuple[str | None, str | bytes]  # Its mode, which is None if it is absent, and its blob's id or its text.


@dataclass(frozen=True)
class Version:
    """A tree to run tests on, and a commit of the mirror that holds it."""

    name: str  # For messages.
    tree: str
    commit: str


@dataclass(frozen=True)
class Versions:
    mirror: Mirror
    base: Version
    head: Version
    change: ChangedFiles
    _made: dict[object, Version] = field(default_factory=dict)  # Often the same version is asked for in several ways.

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
        return await self._head_with(_TESTS_ALONE, texts)

    async def with_old_tests(self) -> Version:
        return await self._head_with("the head with the base's tests", dict.fromkeys(self.change.tests))

    async def without(self, hunk: Hunk) -> Version:
        name = f"the head without {hunk.path}:{hunk.new.start + 1}"
        return await self._head_with(name, {hunk.path: hunk.undone(self.change)})

    def new_names(self) -> set[str]:
        """The words that a file of the product has only after the change, comments aside."""
        before, after = self.change.before, self.change.after
        return {word for path in self.change.product for word in _words(path, after) - _words(path, before)}

    async def _head_with(self, name: str, texts: Mapping[str, bytes | None]) -> Version:
        """The head with these files' text replaced. None stands for the file as the base has or lacks it."""
        entries = [entry for entry in self.change.entries if entry.path in texts]
        if entries and len(entries) == len(self.change.entries) and all(text is None for text in texts.values()):
            return self.base
        files: dict[str, _File] = {entry.path: (entry.old_mode, entry.old_blob) for entry in entries}
        files |= {path: (files[path][0], text) for path, text in texts.items() if text is not None}
        if not files:
            return self.head
        if (key := (name, *files.items())) not in self._made:
            tree = await _edited(self.mirror, self.head.tree, files)
            self._made[key] = Version(name, tree, await self.mirror.commit(tree, self.head.commit))
        return self._made[key]


async def lay_tests_over(mirror: Mirror, base: str, change: ChangedFiles) -> str:
    """The tree of the base with a change's tests, and nothing else of it."""
    files: dict[str, _File] = {}
    for entry in change.entries:
        old, new = change.before.get(entry.path), change.after.get(entry.path)
        if entry.path in change.tests:
            files[entry.path] = entry.new_mode, entry.blob
        elif old and new and (with_tests_of := language_of(entry.path).tests.with_tests_of):
            files[entry.path] = entry.old_mode, with_tests_of(old, new)
    return await _edited(mirror, await mirror.tree(base), files)


async def _edited(mirror: Mirror, tree: str, files: Mapping[str, _File]) -> str:
    if not files:
        return tree
    records = []
    # Deletions first, since a file may take a folder's place.
    for path, (mode, content) in sorted(files.items(), key=lambda item: bool(item[1][0])):
        blob = content if isinstance(content, str) else await mirror.git.text(*_STORE, stdin=content)
        records.append(f"{mode or 0} {blob}\t{path}")
    with mirror.git.scratch_index() as (scratch, _):
        await scratch.run("read-tree", tree)
        await scratch.run("update-index", "-z", "--index-info", stdin=join_records(records))
        return await scratch.text("write-tree")


def _words(path: str, side: Mapping[str, bytes]) -> set[str]:
    tokens = (token for line in code_lines(path, side.get(path, b"")) for token in line.tokens)
    return set(re.findall(r"[^\W\d]\w*", " ".join(tokens)))
