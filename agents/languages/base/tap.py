"""Read the Test Anything Protocol, versions 12 to 14.

A test is a subtest, or a point outside any. The points inside a subtest are its assertions. No id holds a number, so
adding a test renames no other: points of one name are one test, and so are all that have none.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from autodev.agents.languages.base.results import Outcome, Results, TestResult, join

_PLAN = re.compile(r"TAP version \d+$|1\.\.\d+( *#|$)")
_POINT = re.compile(r"(not )?ok(?: +\d+)?(?: +-)?(?: +(.*))?")
_DIRECTIVE = re.compile(r"(?:^|\s)# *(skip|todo|time=)", re.IGNORECASE)
_SUBTEST = re.compile(r"# Subtest:? *(.*)")
_TOTAL = re.compile(r"# (tests|pass|fail|skip|todo) +\d+$|# ok$")
_FILE = re.compile(r"[\w./@+-]+\.([cm]?[jt]sx?|t|sh)")
_DEEPEST = 30


@dataclass
class _Point:
    name: str
    outcome: Outcome = "failed"  # As a subtest that never ends has.
    is_subtest: bool = False
    children: list["_Point"] = field(default_factory=list)
    trace: list[str] = field(default_factory=list)


def read_tap(lines: Sequence[str], program: str = "TAP", folder: str = "") -> Results:
    """The tests in some output, if it has a plan or a version. It may be mixed with other lines.

    Ids start with `folder`, which is empty or ends in a slash, and then with `program` or a subtest named like a file.
    """
    if not any(map(_PLAN.match, lines)):
        return
    for point in _points(_with_subtests(lines) if _has_headings(lines) else lines):
        if point.is_subtest and _FILE.fullmatch(point.name):
            yield from _of_file(point, folder + point.name.removeprefix("./"))
        else:
            yield from _results(point, folder + program, [])


def _has_headings(lines: Sequence[str]) -> bool:
    """Whether comments name the tests, as tape's do. Elsewhere they are diagnostics."""
    first = next((line for line in lines if line.startswith(("# ", "ok", "not ok", "1.."))), "")
    return first.startswith("# ") and not _SUBTEST.match(first) and any(map(_TOTAL.match, lines))


def _with_subtests(lines: Sequence[str]) -> Iterator[str]:
    """Rewrite each heading as a subtest that holds the points below it."""
    for line in lines:
        if heading := not _TOTAL.match(line) and re.fullmatch(r"# (SKIP |TODO )?(.*)", line):
            yield "}"
            yield f"ok - {heading[2]}{' # SKIP' if heading[1] else ''} {{"
        else:
            yield f"    {line}"
    yield "}"


def _points(lines: Iterable[str]) -> list[_Point]:
    levels: dict[int, list[_Point]] = defaultdict(list)  # The points that have no parent yet, by depth.
    announced: dict[int, _Point] = {}
    last, block = _Point(""), ""
    for line in lines:
        text = line.strip()
        indent = len(line) - len(line.lstrip(" "))
        depth = min(indent // 4, _DEEPEST)
        if block and (line.startswith(block) or not text):
            block = "" if line.rstrip() == f"{block}..." else block
            last.trace.append(line)
            continue
        block = " " * indent if text == "---" and indent % 4 == 2 else ""
        if indent % 4:
            continue
        if subtest := _SUBTEST.fullmatch(text):
            announced[depth] = _Point(subtest[1], is_subtest=True)
        elif found := _POINT.fullmatch(text):
            last = _point(found[2] or "", failed=bool(found[1]))
            last.children = _adopt(levels, announced, depth)
            last.is_subtest |= bool(announced.pop(depth, None) or last.children)
            levels[depth].append(last)
        elif text == "}" and levels[depth] and levels[depth + 1]:  # A buffered subtest follows its point.
            levels[depth][-1].children = _adopt(levels, announced, depth)
            levels[depth][-1].is_subtest = True
    return _adopt(levels, announced, -1)


def _point(text: str, *, failed: bool) -> _Point:
    description, *directive = _DIRECTIVE.split(text.removesuffix(" {"), maxsplit=1)
    is_skipped = bool(directive) and directive[0].lower() != "time="
    name = re.sub(r"\\([#\\])", r"\1", description).strip()
    return _Point(name, "skipped" if is_skipped else "failed" if failed else "passed")


def _adopt(levels: dict[int, list[_Point]], announced: dict[int, _Point], depth: int) -> list[_Point]:
    """Take the points below `depth`, with the subtests there that were begun and never ended."""
    children: list[_Point] = []
    for inner in range(max([*levels, *announced], default=0), depth, -1):
        if unfinished := announced.pop(inner, None):
            unfinished.children, children = children, [unfinished]
        children = levels.pop(inner, []) + children
    return children


def _of_file(point: _Point, file: str) -> Results:
    results = [result for child in point.children for result in _results(child, file, [])]
    if point.outcome == "failed" and all(result.outcome != "failed" for result in results):
        return [*results, TestResult(join(file), "failed" if results else "unloadable")]
    return results or [TestResult(join(file), point.outcome)]


def _results(point: _Point, file: str, groups: list[str]) -> Iterator[TestResult]:
    names = [*groups, point.name or "(unnamed)"]
    inner = [result for child in point.children if child.is_subtest for result in _results(child, file, names)]
    assertions = [child for child in point.children if not child.is_subtest]
    failures = [child for child in assertions if child.outcome == "failed"]
    if point.outcome == "failed" and all(result.outcome != "failed" for result in inner):
        failures.append(point)
    yield from inner
    test = join(file, " > ".join(names))
    if point.outcome == "skipped" or ({child.outcome for child in assertions} == {"skipped"} and not failures):
        yield TestResult(test, "skipped")
    elif failures:
        yield TestResult(test, "failed", "\n".join(failures[0].trace[:100]))
    elif assertions or not inner:
        yield TestResult(test, "passed")
