"""Where the planner should start: the best files of a commit, each with an outline and its likely tests."""

import asyncio
import re
from collections.abc import Mapping
from pathlib import Path

from autodev.agents.locate import paths
from autodev.agents.locate.index import Index, definitions, index_file, key, load, save
from autodev.agents.locate.ranking import REREAD, Match, Signals, refine, shortlist
from autodev.agents.locate.words import ParsedIssue, Vocabulary, parse_issue
from autodev.agents.workspace.git import EXECUTABLE, FILE
from autodev.agents.workspace.mirror import Mirror

LONGEST_HINTS = 5_000
_MOST_FILES = 10
_MOST_NAMES = 15
_MOST_TESTS = 2
_BATCH_BYTES = 8_000_000  # Bounds memory, and the work that goes on after a cancellation.
_TEST_AFFIX = re.compile(r"^test_|^tests$|[._](?:test|spec)$|(?:Tests?|Spec)$")
_BENCHMARK = re.compile(r"(?<![a-zA-Z])[bB]ench(?:es|marks?)?(?![a-z])")
# Docstrings and block comments, whose examples look like definitions.
_PROSE = re.compile(r'''""".*?"""|\'\'\'.*?\'\'\'|^[ \t]*/\*.*?(?:\*/|\Z)''', re.DOTALL | re.MULTILINE)


async def hints(mirror: Mirror, commit: str, issue_text: str, cache: Path) -> str:
    """Describe the best files for an issue in at most `LONGEST_HINTS` characters. Computing happens in threads."""
    git = mirror.git
    blobs, sizes = await asyncio.to_thread(_files, await git.records("ls-tree", "-rzl", "--end-of-options", commit))
    keys = await asyncio.to_thread(lambda: {path: key(blob, path) for path, blob in blobs.items()})

    async def read(files: list[str]) -> dict[str, bytes]:
        contents = await git.contents(blobs[path] for path in files)
        return {path: contents[blobs[path]] for path in files}

    file = index_file(cache, mirror.path)
    index = await asyncio.to_thread(load, file, len(keys))
    if batches := _unindexed(index, keys, sizes):
        for batch in batches:
            await asyncio.to_thread(index.add, [(keys[path], content) for path, content in (await read(batch)).items()])
        await asyncio.to_thread(save, file, index)

    issue = await asyncio.to_thread(parse_issue, issue_text)
    signals = await asyncio.to_thread(Signals, index, keys)
    matches = await asyncio.to_thread(shortlist, signals, issue)
    contents = await read([match.path for match in matches[:REREAD]])
    matches = await asyncio.to_thread(refine, signals, issue, matches, contents)
    return await asyncio.to_thread(_describe, signals, issue, matches, contents)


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
    order = [path for path in dict.fromkeys([*ranked, *signals.priors]) if _is_wanted(issue, path)]
    tests = [path for path in order if paths.is_test(path) and paths.suffix(path) in paths.SOURCES]
    tests.sort(key=lambda path: not _TEST_AFFIX.search(paths.module(path)[-1]))  # Fixtures and helpers last.
    text = ""
    for match in matches[:_MOST_FILES]:
        entry = f"{paths.printable(match.path)}\n"
        if outline := _outline(issue, match.path, contents[match.path].decode(errors="replace")):
            entry += f"  defines (name:line): {', '.join(outline)}\n"
        if likely := _tests_of(signals, match.path, tests):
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


def _tests_of(signals: Signals, path: str, tests: list[str]) -> list[str]:
    """Tests named after the file or importing it, best if both. `tests` come in the order of their own scores."""
    if paths.is_test(path):
        return []
    name = paths.module(path)[-1]
    named = [test for test in tests if _TEST_AFFIX.sub("", paths.module(test)[-1]) == name]
    importing = signals.importers_of(path, among=dict.fromkeys([*named, *tests]))
    return list(dict.fromkeys([*(test for test in named if test in importing), *named, *importing]))[:_MOST_TESTS]
