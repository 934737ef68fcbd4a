"""Find the settings, commands and hooks of test runners and linters that a change loosens."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from autodev.agents.evidence.results import Finding
from autodev.agents.evidence.weakening.configuration import Setting, is_configuration, read_settings
from autodev.agents.languages import every, language_of

_LINTERS = every(lambda language: language.tests.linters)
_HEIRS = {"flake8": ["ruff"], "pylint": ["ruff"], "mypy": ["pyright"], "jest": ["vitest"], "mocha": ["jest", "vitest"]}
_MANIFESTS = every(lambda language: (f"/{name}" for name in language.manifests[:1]))
_EXCLUDES = re.compile(
    r"(extend)?(perfile)?(ignores?|excludes?)|\w*ignorepatterns|omit|norecursedirs|disable(errorcode)?"
    r"|exclude(lines|also|dirs|files)|skip(dirs|files)|testnamepattern"
)
_INCLUDES = re.compile(r"(extend)?select|enable(errorcode)?|extends")
_COLLECTS = re.compile(r"testpaths|python(files|classes|functions)|test(match|regex)|roots|include|files|spec")
_STRICT = re.compile(
    r"\w*strict\w*|(disallow|warn|check)\w+|no(implicit|unused|unchecked|fallthrough)\w+|branch|(doc|auto)?tests?"
)
_LAX = re.compile(r"ignore(errors|missingimports)|passwithnotests|skiplibcheck|allow(un|any)\w+|dangerously\w+")
_CEILINGS = re.compile(r"(max)?linelength|maxcomplexity")
_LEVELS = {"off": 0, "0": 0, "allow": 0, "warn": 1, "1": 1, "error": 2, "2": 2, "deny": 2, "forbid": 2}
_NOT_SOURCE = re.compile(
    r"\W*(<rootDir>)?\W*(node_modules|dist|build|coverage|venv|git|tox|target|next|__pycache__)\W*"
)
_NUMBER = re.compile(r"-?\d+(\.\d+)?")

_CHECKING = re.compile(r"addopts|commands|(test|lint|typecheck|check)(:.*)?")
_PROGRAM = re.compile(r"\b(pytest|unittest|jest|vitest|mocha|ava|tap|test|eslint|biome|oxlint|tsc|ruff|flake8|mypy)\b")
_LINT_PROGRAMS = {"eslint", "biome", "oxlint", "ruff", "flake8"}
_NARROWING = re.compile(
    r"(?<!\S)(?:(?:-k|(?<!python )(?<!python3 )(?<!\) )(?<!run )-m|-t|-run|-skip|--skip|--deselect|--ignore[\w-]*"
    r"|--exclude|--grep|--test-(?:name|skip)-pattern|--test(?:Name|Path|PathIgnore)Patterns?)"
    r"[= ]+(?:'[^']*'|\"[^\"]*\"|\S+)"
    r"|(?:--co|--collect-only|--no-cov|--lf|--passWithNoTests|--onlyChanged|--test-only|--exit-zero|-short)(?!\S))"
    r"|\|\| *(?:true|:|exit 0|echo)|; *(?:true|exit 0)"
)
_STRICT_OPTION = re.compile(r"-W ?error(?!:)|--strict[\w-]*|--doctest-modules|--max-warnings|-race\b|-D ?warnings")
_FLOOR = re.compile(r"fail-under[= ](\d+)")


def loosened_settings(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> list[Finding]:
    read = [{p: read_settings(p, text) for p, text in side.items() if is_configuration(p)} for side in (before, after)]
    malformed = {path for side in read for path, settings in side.items() if settings is None}
    # A package that comes or goes brings or takes its settings, which loosens nothing.
    passing = {_folder(path) for path in before.keys() ^ after.keys() if path.endswith(_MANIFESTS)} - {""}
    groups: defaultdict[tuple[str, str], tuple[list[Setting], list[Setting]]] = defaultdict(lambda: ([], []))
    for side, files in enumerate(read):
        for setting in (s for path, found in files.items() if path not in malformed for s in found or []):
            groups[_folder(setting.file), setting.tool][side].append(setting)
    findings = []
    for (folder, tool), (earlier, later) in groups.items():
        is_replaced = not later and any(groups.get((folder, heir), ([], []))[1] for heir in _HEIRS.get(tool, ()))
        for setting, why in () if folder in passing or is_replaced else _compare_tool(earlier, later):
            source = (after if setting in later else before)[setting.file].decode(errors="replace")
            line = _line(source, setting)
            findings.append(Finding(file=setting.file, line=line, test="", kind="settings", description=why[:300]))
    return findings


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _compare_tool(before: list[Setting], after: list[Setting]) -> Iterator[tuple[Setting, str]]:
    gained = {(s.keys[-1], s.value.lower()) for s in after} - {(s.keys[-1], s.value.lower()) for s in before}
    tool = (before or after)[0].tool
    # A linter that is being introduced, or made strict, comes with its exceptions.
    is_introduced = not before and any(_INCLUDES.fullmatch(key) for key, _ in gained)
    if tool in _LINTERS and (is_introduced or gained & {("strict", "true"), ("select", "all")}):
        return
    for keys in dict.fromkeys(map(_identity, (*before, *after))):
        old, new = ([s for s in side if _identity(s) == keys] for side in (before, after))
        if tool == "scripts" or keys[-1] == "addopts":
            was, now, beside = (" ".join(s.value for s in side) for side in (old, new, after))
            whys = loosened_command(keys[-1], was, now, beside)
            yield from (((new or old)[0], f"`{(new or old)[0].name}` {why}.") for why in whys)
        else:
            yield from ((setting, f"{tool}: {why}.") for setting, why in _compare_key(keys, old, new))


def _identity(setting: Setting) -> tuple[str, ...]:
    return (*setting.keys[:-1], re.sub("^extend(?!s$)", "", setting.keys[-1]))


def _compare_key(keys: tuple[str, ...], old: list[Setting], new: list[Setting]) -> Iterator[tuple[Setting, str]]:
    key = keys[-1]
    added = [s for s in new if s.value.lower() not in {other.value.lower() for other in old}]
    lost = [s for s in old if s.value.lower() not in {other.value.lower() for other in new}]
    if "rules" in keys[:-1] or "lints" in keys[:-1]:
        yield from _compare_level(old, new)
    elif any(_EXCLUDES.fullmatch(part) for part in keys[-2:]):
        wider = [s for s in added if not _NOT_SOURCE.fullmatch(s.value) and not _is_within(s, old)]
        yield from ((s, f"`{s.name}` now has `{s.value}`") for s in wider)
    elif _INCLUDES.fullmatch(key) and not (key == "extends" and added):
        yield from ((s, f"`{s.name}` no longer has `{s.value}`") for s in lost if not _is_within(s, new))
    elif _COLLECTS.fullmatch(key) and new:
        narrowed = [s for s in lost if not added or all(_is_within(other, [s]) for other in added)]
        yield from ((s, f"`{s.name}` no longer has `{s.value}`") for s in narrowed)
    elif key == "filterwarnings":
        yield from ((s, "warnings are no longer errors") for s in lost if s.value == "error")
    elif added or lost:
        yield from _compare_scalar(keys, old[0] if old else None, added[0] if added else None)


def _is_within(setting: Setting, others: list[Setting]) -> bool:
    """Whether another value covers this one: `E501` is within `E`, and `tests/unit` within `tests`."""
    rests = [setting.value.removeprefix(o.value.rstrip("/")) for o in others if setting.value.startswith(o.value)]
    return any(rest.startswith("/") or not re.search("[a-z]", rest) for rest in rests)


def _compare_level(old: list[Setting], new: list[Setting]) -> Iterator[tuple[Setting, str]]:
    was, now = (_LEVELS.get(side[0].value) if side else None for side in (old, new))
    if now is not None and now < (1 if was is None else was):
        yield new[0], f"the rule `{new[0].name}` is now `{new[0].value}`"
    elif was and not new:
        yield old[0], f"the rule `{old[0].name}` was removed"


def _compare_scalar(keys: tuple[str, ...], old: Setting | None, new: Setting | None) -> Iterator[tuple[Setting, str]]:
    was, now = (setting.value.lower() if setting else "" for setting in (old, new))
    is_floor = keys[-1] == "failunder" or any("threshold" in key for key in keys[:-1])
    numbers = [float(value) for value in (was, now) if _NUMBER.fullmatch(value)]
    is_looser = (
        (_STRICT.fullmatch(keys[-1]) and (now == "false" or (was == "true" and not now)))
        or (_LAX.fullmatch(keys[-1]) and now == "true")
        or (is_floor and _NUMBER.fullmatch(was) and (not now or numbers[-1] < numbers[0]))
        or (_CEILINGS.fullmatch(keys[-1]) and len(numbers) == 2 and numbers[1] > numbers[0])
    )
    if is_looser and (setting := new or old):
        yield setting, f"`{setting.name}` went from {was or 'its default'} to {now or 'its default'}"


def _line(source: str, setting: Setting) -> int:
    """A setting's line: where its value first follows its key, since the parsers keep no positions."""
    value = re.escape(setting.value.partition("\n")[0][:40])
    keys = list(re.finditer(rf"(?<![\w-]){re.escape(setting.name)}[\"']?\s*[:=]", source))
    spots = [
        (found.start() - key.end(), found.start())
        for key in keys
        if (found := re.compile(value, re.I).search(source, key.end()))
    ]
    position = min(spots)[1] if spots else keys[0].start() if keys else max(source.find(setting.value), 0)
    return source.count("\n", 0, position) + 1


def loosened_command(name: str, old: str, new: str, all_new: str) -> Iterator[str]:
    """The ways in which a command checks less. `all_new` has those beside it too, to which a part may have moved."""
    if not _CHECKING.fullmatch(name) or (not old and name != "addopts"):
        return
    known = {_plain(option) for option in _NARROWING.findall(old)}
    yield from (f"now has `{option}`" for option in _NARROWING.findall(new) if _plain(option) not in known)
    yield from (f"no longer has `{option}`" for option in _STRICT_OPTION.findall(old) if option not in all_new)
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
        "linter" if program in _LINT_PROGRAMS else "type checker" if program in ("tsc", "mypy") else "tests"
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
