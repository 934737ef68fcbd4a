"""Read the results that `go test -v` and `cargo test` print."""

import re
from collections.abc import Iterable

from autodev.agents.evidence.results import Outcome
from autodev.agents.evidence.runners.names import join
from autodev.agents.evidence.runners.reports import Results

_WORDS: dict[str, Outcome] = {
    "PASS": "passed",
    "FAIL": "failed",
    "SKIP": "skipped",
    "ok": "passed",
    "FAILED": "failed",
    "ignored": "skipped",
}
_GO_TEST = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_GO_PACKAGE = re.compile(r"(ok  |FAIL)\t(\S+)(?:\t| (\[\w+ failed\]))")
_CARGO_TARGET = re.compile(r" +(?:Running (unittests )?(\S+) \(.*/([^/]+)-[0-9a-f]{16}\)|Doc-tests (\S+))$")
_CARGO_TEST = re.compile(r"test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (.*)")
_CARGO_WORD = re.compile(r"(ok|FAILED|ignored)(?:$|, |test )")


def go(lines: Iterable[str]) -> Results:
    """A package's tests come first, and its name last."""
    tests: list[tuple[str, Outcome]] = []
    for line in lines:
        if test := _GO_TEST.search(line):
            tests.append((test[2], _WORDS[test[1]]))
        elif package := _GO_PACKAGE.match(line):
            yield from ((join(package[2], name), outcome) for name, outcome in tests)
            if package[1] == "FAIL" and all(outcome != "failed" for _, outcome in tests):
                yield join(package[2]), "unloadable" if package[3] else "failed"
            tests = []


def cargo(lines: Iterable[str]) -> Results:
    target, waiting = None, None
    for line in lines:
        if found := _CARGO_TARGET.match(line):
            # Every crate of a workspace has a src/lib.rs, so unit tests go by the crate's name.
            target, waiting = found[4] or (found[3] if found[1] else found[2]), None
            continue
        if test := _CARGO_TEST.match(line):
            waiting, line = re.sub(r" ?\(line \d+\)", "", test[1]), test[2]
        # With --nocapture, what the test prints comes between its name and its result.
        if target and waiting and (word := _CARGO_WORD.match(line)):
            yield join(target, waiting), _WORDS[word[1]]
            waiting = None
