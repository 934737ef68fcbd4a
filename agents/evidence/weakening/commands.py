"""Find how a test or lint command, or a `conftest.py`, comes to check less."""

import ast
import re
from collections.abc import Iterator, Mapping

from autodev.agents.evidence.results import Finding
from autodev.agents.evidence.weakening.languages import python

_CHECKING = re.compile(r"addopts|commands|(test|lint|typecheck|check)(:.*)?")
_PROGRAM = re.compile(r"\b(pytest|unittest|jest|vitest|mocha|ava|tap|test|eslint|biome|oxlint|tsc|ruff|flake8|mypy)\b")
_LINTERS = {"eslint", "biome", "oxlint", "ruff", "flake8"}
_NARROWING = re.compile(
    r"(?<!\S)(?:(?:-k|(?<!python )(?<!python3 )(?<!\) )(?<!run )-m|-t|-run|-skip|--skip|--deselect|--ignore[\w-]*"
    r"|--exclude|--grep|--test-(?:name|skip)-pattern|--test(?:Name|Path|PathIgnore)Patterns?)"
    r"[= ]+(?:'[^']*'|\"[^\"]*\"|\S+)"
    r"|(?:--co|--collect-only|--no-cov|--lf|--passWithNoTests|--onlyChanged|--test-only|--exit-zero|-short)(?!\S))"
    r"|\|\| *(?:true|:|exit 0|echo)|; *(?:true|exit 0)"
)
_STRICT = re.compile(r"-W ?error(?!:)|--strict[\w-]*|--doctest-modules|--max-warnings|-race\b|-D ?warnings")
_FLOOR = re.compile(r"fail-under[= ](\d+)")
_DROPS = re.compile(
    r"items(\[.*\])? = (?!sorted|.*reversed)|del items|items\.(remove|pop|clear)|\b(skip\w*|xfail)\b"
    r"|\.(outcome|exitstatus|wasxfail) = |force_result"
)


def loosened_command(name: str, old: str, new: str, all_new: str) -> Iterator[str]:
    """`all_new` holds the commands beside it too, since a part may have moved to one of those."""
    if not _CHECKING.fullmatch(name) or (not old and name != "addopts"):
        return
    known = {_plain(option) for option in _NARROWING.findall(old)}
    yield from (f"now has `{option}`" for option in _NARROWING.findall(new) if _plain(option) not in known)
    yield from (f"no longer has `{option}`" for option in _STRICT.findall(old) if option not in all_new)
    if (floor := _FLOOR.search(old)) and int(floor[1]) > max(map(int, _FLOOR.findall(all_new)), default=0):
        yield f"no longer asks for {floor[1]}% coverage"
    if name != "addopts" and "no test specified" not in old:
        delegates = re.search(r"\b(run|make|turbo|nx|lerna|sh|node) |\./|\$\(MAKE", _without_echo(new))
        lost = _jobs(old) - _jobs(all_new if delegates else new if new or name == "test" else all_new)
        if lost and not (delegates and not _jobs(new)):
            yield f"no longer runs the {' or the '.join(sorted(lost))}"


def _plain(option: str) -> str:
    return re.sub(r"""["'= ]""", "", option)


def _without_echo(command: str) -> str:
    return re.sub(r"echo [^;&|\n]*", "", command)


def _jobs(command: str) -> set[str]:
    return {
        "linter" if program in _LINTERS else "type checker" if program in ("tsc", "mypy") else "tests"
        for program in _PROGRAM.findall(_without_echo(command))
    }


def dropping_hooks(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> list[Finding]:
    known = {source for path in before for _, source in _dropping(path, before[path])}
    return [
        Finding(
            file=path,
            line=line,
            test="",
            kind="settings",
            description=f"pytest is told to pass over tests: `{source[:120]}`.",
        )
        for path in after
        for line, source in _dropping(path, after[path])
        if source not in known
    ]


def _dropping(path: str, source: bytes) -> Iterator[tuple[int, str]]:
    try:
        module = python.parse(source if path.rpartition("/")[2] == "conftest.py" else b"")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name.startswith("pytest_"):
            if node.name not in ("pytest_addoption", "pytest_configure"):
                yield from _in_hook(node)
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.Expr) and ast.unparse(node).startswith("collect_ignore"):
            values = (inner for inner in ast.walk(node) if isinstance(inner, ast.Constant))
            yield from ((value.lineno, f"collect_ignore has {value.value!r}") for value in values)


def _in_hook(hook: ast.FunctionDef) -> Iterator[tuple[int, str]]:
    decides = hook.name in ("pytest_ignore_collect", "pytest_pyfunc_call", "pytest_runtest_protocol")
    for node in ast.walk(hook):
        if isinstance(node, ast.Return) and decides and node.value and ast.unparse(node.value) not in ("None", "False"):
            yield node.lineno, ast.unparse(node)
        elif isinstance(node, ast.Assign | ast.Delete | ast.Expr):
            source = ast.unparse(node)
            if _DROPS.search(source) and source[0] not in "'\"":  # A docstring may say anything.
                yield node.lineno, source
