"""Tests that only the runs reveal: in files with unusual names, or inside the product."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from autodev.agents.evidence.change import Change
from autodev.agents.evidence.comparison import container
from autodev.agents.evidence.results import Finding
from autodev.agents.evidence.weakening.languages import is_supported, outline, python
from autodev.agents.evidence.weakening.vanishing import leaf

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_EXAMPLE = re.compile(r"^[ \t]*>>>.*(?:\n[ \t]*\S.*)*", re.MULTILINE)
_EXPORTS = re.compile(rb"import\.meta\.vitest|^export |\bexports\b[.\w]* *=", re.MULTILINE)
_CHECKS = re.compile(r"(^|[/_.-])(check|spec|test)s?[/_.-]")


def with_tests_named(change: Change, tests: Iterable[str]) -> Change:
    """Add the changed files that the ids name, to `tests` or, where they are the product too, to `mixed`."""
    names = defaultdict(set)
    for test in tests:
        if "::" in test and (path := container(test)) not in change.tests:
            names[path].add(leaf(test))
    sources = change.before | change.after
    named = names.keys() & sources.keys()
    mixed = {path for path in named if _is_product(path, sources[path], names[path])}
    return replace(change, tests={*change.tests, *(named - mixed)}, mixed=mixed)


def rewritten(change: Change) -> Iterator[Finding]:
    """Tests that cannot be laid over the base, and whose text changed. `test` is the bare name."""
    for path in change.before.keys() & change.after.keys() - set(change.tests):
        old, new = (_texts(path, side[path], path in change.mixed) for side in (change.before, change.after))
        for name, (_, text) in old.items():
            if name in new and new[name][1] != text:
                why = f"The test in `{name}` was edited where it cannot be laid over the base, so it proves no fix."
                yield Finding(file=path, line=new[name][0], test=name, kind="expectation", description=why)


def is_about(finding: Finding, test: str) -> bool:
    if not is_supported(finding.file):  # A doctest in a text file goes by the file's name.
        return test.endswith(f"::{finding.test}")
    name = finding.test.rpartition(".")[2]
    return container(test) == finding.file and leaf(test).rpartition(".")[2] == name


def _is_product(path: str, source: bytes, tests: set[str]) -> bool:
    if not path.endswith(".py"):
        return bool(_EXPORTS.search(source))
    module = _parse(source)
    defined = [node for node in ast.walk(module) if isinstance(node, _Definition)]
    own = [node for node in defined if node.name in tests and not _examples(ast.get_docstring(node))]
    offered = [node for node in module.body if isinstance(node, _Definition) and not node.name.startswith("_")]
    others = [node for node in offered if not set(own) & set(ast.walk(node)) and not _is_fixture(node)]
    return not own or (bool(others) and not _CHECKS.search(path))


def _is_fixture(node: _Definition) -> bool:
    return any("fixture" in ast.unparse(decorator) for decorator in node.decorator_list)


def _texts(path: str, source: bytes, is_mixed: bool) -> dict[str, tuple[int, object]]:
    texts: dict[str, tuple[int, object]] = {}
    if b">>>" in source and path.endswith(".py"):
        stem = path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]
        texts |= _doctests(_parse(source), stem)
    elif b">>>" in source and path.endswith((".md", ".rst", ".txt")):
        texts[path.rpartition("/")[2]] = 1, _examples(source.decode(errors="replace"))
    if is_mixed and is_supported(path):
        tests = [unit for unit in outline(path, source) or [] if unit.is_test]
        texts |= {unit.leaf: (unit.line, (unit.words, [check.claim for check in unit.checks])) for unit in tests}
    return texts


def _doctests(node: ast.Module | _Definition, name: str) -> Iterator[tuple[str, tuple[int, object]]]:
    if examples := _examples(ast.get_docstring(node)):
        yield name, (getattr(node, "lineno", 1), examples)
    for inner in node.body:
        if isinstance(inner, _Definition):
            yield from _doctests(inner, f"{name}.{inner.name}")


def _examples(text: str | None) -> list[str]:
    return " ".join(_EXAMPLE.findall(text or "")).split()


def _parse(source: bytes) -> ast.Module:
    try:
        return python.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])
