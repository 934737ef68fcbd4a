"""Find how a test or lint command, or a runner's hook, comes to check less."""

import re
from collections.abc import Iterator, Mapping

from autodev.agents.evidence.results import Finding
from autodev.agents.languages import language_of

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


def loosened_command(name: str, old: str, new: str, all_new: str) -> Iterator[str]:
    """The ways in which a command checks less. `all_new` has those beside it too, to which a part may have moved."""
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


def new_deselections(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> Iterator[Finding]:
    """Code that now tells a test runner to pass over tests."""
    known = {code for path in before for _, code in language_of(path).tests.deselections(path, before[path])}
    for path, source in after.items():
        tests = language_of(path).tests
        for line, code in tests.deselections(path, source):
            if code not in known:
                why = f"{tests.runners[0]} is told to pass over tests: `{code[:120]}`."
                yield Finding(file=path, line=line, test="", kind="settings", description=why)
