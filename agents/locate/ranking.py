"""Score files by each kind of evidence, and add the scores up."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import islice, pairwise
from posixpath import dirname
from typing import NamedTuple

from autodev.agents.locate import paths
from autodev.agents.locate.index import DEFINES, NAMED, Index
from autodev.agents.locate.words import ParsedIssue, Vocabulary, split

Scores = dict[str, float]

_SATURATION, _LENGTH_PENALTY = 1.2, 0.75  # BM25's usual k1 and b.
_MOST_IMPORTERS = 30
_NAMED_IN_TITLE = 2
_LEADERS = 5
REREAD = 20


class Signals:
    """The kinds of evidence for the files of one commit or folder. `files` has the key of each in the index."""

    def __init__(self, index: Index, files: Mapping[str, str]) -> None:
        self._index = index
        self._slots = {path: index.slots[files[path]] for path in sorted(files)}
        self.priors = {path: paths.prior(path) for path in self._slots}
        self.tests = dict.fromkeys(p for p in self._slots if paths.suffix(p) in paths.SOURCES and paths.is_test(p))
        self._modules = paths.Modules(self._slots)
        self._paths: defaultdict[int, list[str]] = defaultdict(list)
        self._path_terms: defaultdict[str, list[str]] = defaultdict(list)
        vocabulary = Vocabulary()
        for path, slot in self._slots.items():
            self._paths[slot].append(path)
            for term in set(vocabulary.terms(" ".join(paths.module(path)).encode(errors="replace"))):
                self._path_terms[term].append(path)

    def bm25(self, terms: Scores, prefix: str = "") -> Scores:
        """Search the files' content or, with the prefix `NAMED`, the names that they define."""
        lengths = self._index.name_counts if prefix == NAMED else self._index.lengths
        # Blobs of other commits are left out of every statistic, so that the cache's history changes no result.
        mean = sum(lengths[slot] for slot in self._paths) / max(1, len(self._paths)) or 1
        damping = {
            slot: _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * lengths[slot] / mean) for slot in self._paths
        }
        scores: defaultdict[int, float] = defaultdict(float)
        for term, weight in terms.items():
            counts = [pair for pair in self._index.counts(prefix + term) if pair[0] in damping]
            value = weight * self._rarity(len(counts))
            for slot, count in counts:
                scores[slot] += value * count / (count + damping[slot])
        return {path: score for slot, score in scores.items() for path in self._paths[slot]}

    def path(self, terms: Scores) -> Scores:
        scores: Scores = defaultdict(float)
        for term, weight in terms.items():
            holders = self._path_terms.get(term, [])
            value = weight * self._rarity(len(holders))
            for path in holders:
                scores[path] += value
        return scores

    def defined_names(self, names: Scores) -> Scores:
        scores: Scores = defaultdict(float)
        for name, weight in names.items():
            definers = [path for slot, _ in self._index.counts(DEFINES + name) for path in self._paths.get(slot, ())]
            for path in definers:
                scores[path] += weight / len(definers)
        return scores

    def size(self, files: Iterable[str]) -> Scores:
        return {path: math.log1p(self._index.lengths[self._slots[path]]) for path in files}

    def name_count(self, files: Iterable[str]) -> Scores:
        return {path: math.log1p(self._index.name_counts[self._slots[path]]) for path in files}

    def named_files(self, references: Iterable[str]) -> Scores:
        return _shared_out((self._modules.with_path(reference), 1) for reference in references)

    def named_modules(self, references: Iterable[str]) -> Scores:
        return _shared_out((self._modules.with_name(reference, least=2), 1) for reference in references)

    def frames(self, frames: Iterable[str]) -> Scores:
        ours = filter(None, map(self._modules.with_path, frames))
        return _shared_out((files, 1 / depth) for depth, files in enumerate(ours, 1))

    def imports_of(self, path: str, mentioning: str = "") -> list[str]:
        names = [name for name in self._index.imports[self._slots[path]].split() if mentioning in name]
        return sorted({file for name in names for file in self._modules.imported(path, name)} - {path})

    def importers_of(self, path: str, among: Iterable[str]) -> list[str]:
        """The files that import this one. Resolving is slow, so only the first few that spell its name are tried."""
        by_folder = paths.suffix(path) in paths.IMPORTS_FOLDERS
        name = dirname(path).rpartition("/")[2] if by_folder else paths.module(path)[-1]
        likely = (other for other in among if name in self._index.imports[self._slots[other]])
        return [other for other in islice(likely, _MOST_IMPORTERS) if path in self.imports_of(other, mentioning=name)]

    def neighbours_of(self, path: str) -> list[str]:
        """The source files in the same folder. It is among them, or it would fall behind by raising the others."""
        here = dirname(path)
        return [other for other in self._modules.in_package(here) if dirname(other) == here]

    def _rarity(self, holders: int) -> float:
        return math.log((len(self._slots) + 1) / (holders + 0.5))


def _shared_out(groups: Iterable[tuple[list[str], float]]) -> Scores:
    """Share each weight among the files that a reference may mean."""
    scores: Scores = {}
    for files, weight in groups:
        for path in files:
            scores[path] = max(scores.get(path, 0), weight / len(files))
    return scores


class Match(NamedTuple):
    path: str
    score: float


def shortlist(signals: Signals, issue: ParsedIssue) -> list[Match]:
    """Every file with any evidence in the index, best first."""
    scores: Scores = defaultdict(float)

    def add(weight: float, values: Scores) -> None:
        for path, value in values.items():
            scores[path] += weight * value * signals.priors[path]

    def scaled(values: Scores, at_least: float = 1e-9) -> Scores:
        best = max([at_least, *(value * signals.priors[path] for path, value in values.items())])
        return {path: value / best for path, value in values.items()}

    add(1, scaled(signals.bm25(issue.terms)))
    add(0.5, scaled(signals.bm25(issue.title)))
    add(0.5, scaled(signals.bm25(issue.terms, NAMED)))
    add(0.1, scaled(signals.defined_names(issue.names), at_least=3))
    add(0.25, scaled(signals.path(issue.terms)))
    add(0.25, scaled(signals.path(issue.title)))
    add(0.5, signals.named_files(issue.references))
    add(0.25, signals.named_modules(issue.references))
    add(0.5, signals.frames(issue.frames))
    # These say where fixes are usual, and so count only for a file that has other evidence.
    add(0.25, scaled(signals.size(scores)))
    add(0.5, scaled(signals.name_count(scores)))
    for path, share in signals.named_files(issue.title_references).items():
        scores[path] += _NAMED_IN_TITLE * share  # Whatever its kind: "Typo in README.md" means it.

    order = [match.path for match in _ordered(scores)]
    everything = [*order, *(path for path in signals.priors if path not in scores)]
    add(0.25, _spread(order, signals.imports_of))
    add(0.1, _spread(order, lambda path: signals.importers_of(path, among=everything)))
    add(0.05, _spread(order, signals.neighbours_of))
    return _ordered(scores)


def refine(signals: Signals, issue: ParsedIssue, matches: list[Match], contents: Mapping[str, bytes]) -> list[Match]:
    """The final order, given the contents of the first `REREAD` files: the index keeps no word order or spelling.

    A file gains by what it shares with the issue and few other files do: runs of four words, as in a message or pasted
    code; pairs of the title's words; and names exactly as written.
    """
    scores, vocabulary = {match.path: match.score for match in matches}, Vocabulary()

    def pairs(text: bytes) -> Iterable[tuple[str, str]]:
        return pairwise(vocabulary.terms(text))

    runs = _shared(_runs(issue.text.encode(errors="replace")), _runs, contents, power=2)
    phrases = _shared(pairs(issue.title_text.encode(errors="replace")), pairs, contents)
    names = _shared(map(str.encode, issue.names), split, contents)
    most_names = max([1, *(value * signals.priors[path] for path, value in names.items())])
    for path in contents:
        gain = runs[path] / (runs[path] + 5) + 0.5 * phrases[path] / (phrases[path] + 1)
        scores[path] += (gain + 0.4 * names[path] / most_names) * signals.priors[path]
    return _ordered(scores)


def _shared(
    wanted: Iterable[Hashable],
    pieces: Callable[[bytes], Iterable[Hashable]],
    contents: Mapping[str, bytes],
    power: int = 1,
) -> Scores:
    """Count the wanted pieces that each file has, each for less if other files have it too."""
    sought = set(wanted)
    found = {path: sought.intersection(pieces(content)) for path, content in contents.items()}
    holders = Counter(piece for held in found.values() for piece in held)
    return {path: math.fsum(1 / holders[piece] ** power for piece in held) for path, held in found.items()}


def _runs(text: bytes) -> Iterable[tuple[bytes, ...]]:
    words = split(text.lower())
    return zip(words, words[1:], words[2:], words[3:], strict=False)


def _spread(order: list[str], linked: Callable[[str], list[str]]) -> Scores:
    """Score the files that the leading ones are linked to, and for less when they are linked to many."""
    scores: Scores = defaultdict(float)
    for place, leader in enumerate(order[:_LEADERS], 1):
        files = linked(leader)
        for path in files:
            scores[path] += 1 / place / math.sqrt(len(files) + 1)
    return scores


def _ordered(scores: Scores) -> list[Match]:
    return [Match(path, scores[path]) for path in sorted(sorted(scores), key=scores.__getitem__, reverse=True)]
