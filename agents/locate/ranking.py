"""Add the signals up."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from autodev.agents.locate.issue import ParsedIssue
from autodev.agents.locate.signals import Scores, Signals, quotations

WEIGHTS = {
    "content": 1,
    "title": 0.5,
    "defined terms": 0.5,
    "defined names": 0.25,
    "path": 0.25,
    "size": 0.25,
    "named file": 0.5,
    "named module": 0.25,
    "stack trace": 0.5,
    "imported": 0.25,
    "importer": 0.1,
    "neighbour": 0.05,
    "quoted": 1,
}
_NAMED_IN_TITLE = 2
_LEADERS = 5
_REREAD = 15


class Match(NamedTuple):
    path: str
    score: float


def shortlist(signals: Signals, issue: ParsedIssue) -> list[Match]:
    """Every file with any evidence in the index, best first."""
    scores: Scores = defaultdict(float)

    def add(name: str, values: Scores) -> None:
        for path, value in values.items():
            scores[path] += WEIGHTS[name] * value * signals.priors[path]

    def scaled(values: Scores, at_least: float = 1e-9) -> Scores:
        best = max([at_least, *(value * signals.priors[path] for path, value in values.items())])
        return {path: value / best for path, value in values.items()}

    add("content", scaled(signals.content(issue.terms)))
    add("title", scaled(signals.content(issue.title)))
    add("defined terms", scaled(signals.defined_terms(issue.terms)))
    add("defined names", scaled(signals.defined_names(issue.names), at_least=3))
    add("path", scaled(signals.path(issue.terms)))
    add("named file", signals.named_files(issue.references))
    add("named module", signals.named_modules(issue.references))
    add("stack trace", signals.frames(issue.frames))
    add("size", scaled(signals.size(scores)))
    for path, share in signals.named_files(issue.title_references).items():
        scores[path] += _NAMED_IN_TITLE * share  # Whatever its kind: "Typo in README.md" means it.

    order = [match.path for match in _ordered(scores)]
    everything = [*order, *(path for path in signals.priors if path not in scores)]
    add("imported", _spread(order, signals.imports_of))
    add("importer", _spread(order, lambda path: signals.importers_of(path, among=everything)))
    add("neighbour", _spread(order, signals.neighbours_of))
    return _ordered(scores)


def worth_reading(matches: list[Match]) -> list[str]:
    return [match.path for match in matches[:_REREAD]]


def refine(signals: Signals, issue: ParsedIssue, matches: list[Match], contents: Mapping[str, bytes]) -> list[Match]:
    """The final order, given the contents of the files that are `worth_reading`: the index keeps no word order."""
    scores = {match.path: match.score for match in matches}
    for path, value in quotations(issue.text.encode(errors="replace"), contents).items():
        scores[path] += WEIGHTS["quoted"] * value * signals.priors[path]
    return _ordered(scores)


def _spread(order: list[str], linked: Callable[[str], list[str]]) -> Scores:
    """Score the files that the leading ones are linked to, and for less when they are linked to many."""
    scores: Scores = defaultdict(float)
    for place, leader in enumerate(order[:_LEADERS], 1):
        files = linked(leader)
        for path in files:
            scores[path] += 1 / place / math.sqrt(len(files) + 1)
    return scores


def _ordered(scores: Scores) -> list[Match]:
    return [Match(path, scores[path]) for path in sorted(scores, key=lambda path: (-scores[path], path))]
