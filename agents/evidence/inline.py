"""Tests that only the runs reveal: in files with unusual names, or inside the product."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from autodev.agents.evidence.change import ChangedFiles
from autodev.agents.evidence.comparison import container
from autodev.agents.evidence.layout import has_outline, outline
from autodev.agents.evidence.results import Finding
from autodev.agents.evidence.weakening.review import leaf
from autodev.agents.languages import every, language_of

_EXPORTS = re.compile(rb"import\.meta\.vitest|^export |\bexports\b[.\w]* *=", re.MULTILINE)


def with_tests_named(change: ChangedFiles, tests: Iterable[str]) -> ChangedFiles:
    """Add the changed files that the ids name, to `tests` or, where they are the product too, to `mixed`."""
    names = defaultdict(set)
    for test in tests:
        if "::" in test and (path := container(test)) not in change.tests:
            names[path].add(leaf(test))
    sources = change.before | change.after
    named = names.keys() & sources.keys()
    mixed = {path for path in named if _is_product(path, sources[path], names[path])}
    return replace(change, tests={*change.tests, *(named - mixed)}, mixed=mixed)


def rewritten(change: ChangedFiles) -> Iterator[Finding]:
    """Tests that cannot be laid over the base, and whose text changed. `test` is the bare name."""
    for path in change.before.keys() & change.after.keys() - set(change.tests):
        old, new = (_texts(path, side[path], path in change.mixed) for side in (change.before, change.after))
        for name, (_, text) in old.items():
            if name in new and new[name][1] != text:
                why = f"The test in `{name}` was edited where it cannot be laid over the base, so it proves no fix."
                yield Finding(file=path, line=new[name][0], test=name, kind="expectation", description=why)


def is_about(finding: Finding, test: str) -> bool:
    if not has_outline(finding.file):  # A doctest in a text file goes by the file's name.
        return test.endswith(f"::{finding.test}")
    name = finding.test.rpartition(".")[2]
    return container(test) == finding.file and leaf(test).rpartition(".")[2] == name


def _is_product(path: str, source: bytes, tests: set[str]) -> bool:
    """Whether a file in which tests ran is the product too. Unless its language knows better: if it exports."""
    judge = language_of(path).tests.is_product
    return judge(path, source, tests) if judge else bool(_EXPORTS.search(source))


def _texts(path: str, source: bytes, is_mixed: bool) -> dict[str, tuple[int, object]]:
    texts = dict(every(lambda language: language.tests.doctests(path, source).items()))
    tests = [unit for unit in outline(path, source) or [] if unit.is_test] if is_mixed else []
    return texts | {unit.leaf: (unit.line, (unit.words, [check.claim for check in unit.checks])) for unit in tests}
