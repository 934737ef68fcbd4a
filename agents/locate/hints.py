"""Where the planner should start: the best files of a commit, each with an outline and its likely tests."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from autodev.agents.locate import paths
from autodev.agents.locate.index import Index, definitions, index_file, key, load, save
from autodev.agents.locate.ranking import REREAD, Match, Signals, refine, shortlist
from autodev.agents.locate.words import ParsedIssue, Vocabulary, parse_issue
from autodev.agents.workspace.git import EXECUTABLE, FILE, Git
from autodev.agents.workspace.mirror import Mirror

LONGEST_HINTS = 5_000
_MOST_FILES = 10
_MOST_NAMES = 15
_MOST_TESTS = 2
_MOST_KEPT_FILES = 10_000  # Bounds the memory that stays in use between tasks.
_BATCH_BYTES = 8_000_000  # Bounds memory, and the work that goes on after a cancellation.
_TEST_AFFIX = re.compile(r"^test_|^tests$|[._](?:test|spec)$|(?:Tests?|Spec)$")
_BENCHMARK = re.compile(r"(?<![a-zA-Z])[bB]ench(?:es|marks?)?(?![a-z])")
# Docstrings and block comments, whose examples look like definitions.
_PROSE = re.compile(r'''""".*?"""|\'\'\'.*?\'\'\'|^[ \t]*/\*.*?(?:\*/|\Z)''', re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class _Searchable:
    """A commit's files, ready for any issue."""

    blobs: Mapping[str, str]
    signals: Signals


@dataclass
class Locator:
    """Keeps the last commit that it searched ready, since a repository's tasks often start from the same one."""

    _last: dict[tuple[Path, str], _Searchable] = field(default_factory=dict)

    async def hints(self, mirror: Mirror, commit: str, issue_text: str, cache: Path) -> str:
        """Describe the best files for an issue in at most `LONGEST_HINTS` characters. Computing happens in threads."""
        name = mirror.path, await mirror.tree(commit)
        ready = self._last.get(name) or await _prepare(mirror.git, commit, index_file(cache, mirror.path))
        self._last = {name: ready} if len(ready.blobs) <= _MOST_KEPT_FILES else {}
        issue = await asyncio.to_thread(parse_issue, issue_text)
        matches = await asyncio.to_thread(shortlist, ready.signals, issue)
        contents = await _read(mirror.git, ready.blobs, [match.path for match in matches[:REREAD]])
        matches = await asyncio.to_thread(refine, ready.signals, issue, matches, contents)
        return await asyncio.to_thread(_describe, ready.signals, issue, matches, contents)


async def _prepare(git: Git, commit: str, file: Path) -> _Searchable:
    blobs, sizes = await asyncio.to_thread(_files, await git.records("ls-tree", "-rzl", "--end-of-options", commit))
    keys = await asyncio.to_thread(lambda: {path: key(blob, path) for path, blob in blobs.items()})
    index = await asyncio.to_thread(load, file, len(keys))
    if batches := _unindexed(index, keys, sizes):
        for batch in batches:
            contents = await _read(git, blobs, batch)
            await asyncio.to_thread(index.add, [(keys[path], content) for path, content in contents.items()])
        await asyncio.to_thread(save, file, index)
    return _Searchable(blobs, await asyncio.to_thread(Signals, index, keys))


async def _read(git: Git, blobs: Mapping[str, str], files: list[str]) -> dict[str, bytes]:
    contents = await git.contents(blobs[path] for path in files)
    return {path: contents[blobs[path]] for path in files}


def _files(tree: list[str]) -> tuple[dict[str, str], dict[str, int]]:
    """The blob id and the size of each path to search."""
    blobs, sizes = {}, {}
    for entry in tree:
        details, _, path = entry.partition("\t")
        mode, _, blob, size = details.split()
        if mode in (FILE, EXECUTABLE) and paths.is_searched(path):
            blobs[path], sizes[path] = blob, int(size)
    return {path: blobs[path] for path in paths.within_limits(sizes)}, sizes


def _unindexed(index: Index, keys: Mapping[str, str], sizes: Mapping[str, int]) -> list[list[str]]:
    batches: dict[int, list[str]] = {}
    total = 0
    for path, blob in keys.items():
        if blob not in index.slots:
            total += sizes[path]
            batches.setdefault(total // _BATCH_BYTES, []).append(path)
    return list(batches.values())


def _describe(signals: Signals, issue: ParsedIssue, matches: list[Match], contents: Mapping[str, bytes]) -> str:
    ranked = [match.path for match in matches]
    matches = [match for match in matches[:REREAD] if _is_wanted(issue, match.path)]
    tests = [path for path in dict.fromkeys([*ranked, *signals.tests]) if path in signals.tests]
    names = {test: paths.module(test)[-1] for test in tests if _is_wanted(issue, test)}
    tests = sorted(names, key=lambda test: not _TEST_AFFIX.search(names[test]))  # Fixtures and helpers last.
    subjects = {test: _TEST_AFFIX.sub("", names[test]) for test in tests}
    text = ""
    for match in matches[:_MOST_FILES]:
        entry = f"{paths.printable(match.path)}\n"
        if outline := _outline(issue, match.path, contents[match.path].decode(errors="replace")):
            entry += f"  defines (name:line): {', '.join(outline)}\n"
        if likely := _tests_of(signals, match.path, subjects):
            entry += f"  likely tests: {', '.join(map(paths.printable, likely))}\n"
        if len(text) + len(entry) <= LONGEST_HINTS:
            text += entry
    return text.rstrip()


def _is_wanted(issue: ParsedIssue, name: str) -> bool:
    """A benchmark repeats the product's words, and is a lead only for an issue that speaks of one."""
    return not _BENCHMARK.search(name) or any(term.startswith("bench") for term in issue.terms)


def _outline(issue: ParsedIssue, path: str, text: str) -> list[str]:
    """Names that the issue mentions, then those that share most words with it, then the rest from the top."""
    vocabulary = Vocabulary()

    def relevance(definition: tuple[int, str]) -> tuple[float, int, int]:
        offset, name = definition
        return -issue.names.get(name, 0), -len(issue.terms.keys() & vocabulary.terms(name.encode())), offset

    text = _PROSE.sub(lambda found: "\n" * found[0].count("\n"), text)
    found = {(offset, name) for offset, name in definitions(paths.suffix(path), text) if _is_wanted(issue, name)}
    best = sorted(found, key=relevance)[:_MOST_NAMES]
    return ["{}:{}".format(name, text.count("\n", 0, offset) + 1) for offset, name in best]


def _tests_of(signals: Signals, path: str, tests: Mapping[str, str]) -> list[str]:
    """Tests named after the file or importing it, best if both. `tests` has what each is named after, best first."""
    if paths.is_test(path):
        return []
    name = paths.module(path)[-1]
    named = [test for test, subject in tests.items() if subject == name]
    importing = signals.importers_of(path, among=dict.fromkeys([*named, *tests]))
    return list(dict.fromkeys([*(test for test in named if test in importing), *named, *importing]))[:_MOST_TESTS]
