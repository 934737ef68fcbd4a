"""Find the settings, commands and hooks of test runners and linters that a change loosens.

Settings are flattened first, so that moving them to another file or format changes nothing.
"""

import configparser
import fnmatch
import re
import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from posixpath import basename, dirname
from typing import NamedTuple

import yaml
from tree_sitter import Node

from autodev.agents.evidence.results import Finding
from autodev.agents.languages import every, language_of
from autodev.agents.languages.base.syntax import parts, text
from autodev.agents.languages.javascript.outline import parse as parse_javascript

_TOOL = re.compile("|".join(every(lambda language: (*language.tests.runners, *language.tests.linters))))
_SHARED = every(lambda language: language.tests.shared_settings)
_PARTLY_READ = dict(every(lambda language: language.tests.own_settings.items()))
_OWN_FILE = re.compile(rf"\.?({_TOOL.pattern}|vite)(rc|ignore|config)?(\.(config|workspace|base|build))?(\.\w+)?")
_COMMAND = re.compile(r"addopts|commands")
_TOX_DEFAULT = re.compile(r"testenv|env_run_base|(py)*(\d|\W|$)")  # One named for a Python overrides the default.

_Pairs = Iterator[tuple[tuple[str, ...], str]]

_LINTERS = every(lambda language: language.tests.linters)
_COVERAGE = ("coverage", "nyc")
_PACKAGES = {"tsconfig": "typescript"}
_HEIRS = {
    "flake8": ["ruff"],
    "pylint": ["ruff"],
    "mypy": ["pyright"],
    "eslint": ["biome", "oxlint", "standard", "xo"],
    "jest": ["vitest"],
    "mocha": ["jest", "vitest"],
}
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
    r"\W*(<rootDir>)?\W*(node_modules|dist|build|coverage|venv|git|tox|eggs|target|next|__pycache__)\W*"
)
_TESTS = re.compile(r"(.*/)?_*(tests?|specs?)_*[/*]*")  # Their own coverage says nothing of the product.
_NEVER_RUN = re.compile(r"TYPE_CHECKING|overload|abstract|NotImplemented|__main__|pragma|^\W*(\\\.|\.\.\.)[\W3]*$")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")

_CHECKING = re.compile(r"addopts|commands|(test|lint|typecheck|check)(:.*)?")
_LINT_PROGRAMS = ("eslint", *_HEIRS["eslint"], "ruff", "flake8")
_PROGRAM = re.compile(rf"\b(pytest|unittest|jest|vitest|mocha|ava|tap|test|tsc|mypy|{'|'.join(_LINT_PROGRAMS)})\b")
_MARKER = r"(?<!python )(?<!python3 )(?<!(?i:python)\} )(?<!\) )(?<!run )-m"  # After an interpreter, it names a module.
_NARROWING = re.compile(
    rf"(?<!\S)(?:(?:-k|{_MARKER}|-t|-run|-skip|--skip|--deselect|--ignore[\w-]*"
    r"|--exclude|--grep|--test-(?:name|skip)-pattern|--test(?:Name|Path|PathIgnore)Patterns?)"
    r"[= ]+(?:'[^']*'|\"[^\"]*\"|\S+)"
    r"|(?:--co|--collect-only|--no-cov|--lf|--passWithNoTests|--onlyChanged|--test-only|--exit-zero|-short)(?!\S))"
    r"|\|\| *(?:true|:|exit 0|echo)|; *(?:true|exit 0)"
)
_STRICT_OPTION = re.compile(r"-W ?error(?!:)|--strict[\w-]*|--doctest-modules|--max-warnings|-race\b|-D ?warnings")
_FLOOR = re.compile(r"fail-under[= ](\d+)")


class Setting(NamedTuple):
    tool: str
    keys: tuple[str, ...]  # In lower case, without `-` and `_`.
    value: str  # One element, if the setting is a list.
    name: str  # The last key as written.
    file: str


def _is_configuration(path: str) -> bool:
    name = path.rpartition("/")[2]
    is_own_file = bool(_OWN_FILE.fullmatch(name)) and not name.endswith((".py", ".md"))
    return is_own_file or name in (*_SHARED, *_PARTLY_READ, "Makefile")


def _read_settings(path: str, source: bytes) -> list[Setting] | None:
    """The tools' settings in a file. None if it is malformed, which the tool itself will complain of."""
    name = path.rpartition("/")[2]
    try:
        pairs = list(_pairs(name, source.decode(errors="replace")))
    except (ValueError, configparser.Error, yaml.YAMLError, RecursionError):
        return None
    settings = []
    for keys, value in pairs:
        tool, inner = _tool_of(name, keys)
        if tool and inner:
            plain = tuple(re.sub("[-_]", "", key).lower() for key in inner if key not in ("ini_options", "lint"))
            settings.append(Setting(tool, plain or inner, value, inner[-1], path))
    return settings


def _tool_of(name: str, keys: tuple[str, ...]) -> tuple[str | None, tuple[str, ...]]:
    if name in _PARTLY_READ:
        tool, wanted = _PARTLY_READ[name]
        return tool, keys if re.fullmatch(wanted, ".".join(keys)) else ()
    if name == "Makefile" or keys[:1] == ("scripts",):
        return "scripts", keys[-1:]
    if keys[0].startswith("testenv") or keys[:2] == ("tool", "tox"):
        environment = "".join(keys[-2:-1]).removeprefix("testenv:")
        return "scripts", ("" if _TOX_DEFAULT.match(environment) else environment, keys[-1])
    if name.startswith("vite"):
        return "vitest", keys[keys.index("test") + 1 :] if "test" in keys else ()
    keys = keys[1:] if keys[0] == "tool" else keys
    if section := _TOOL.search(keys[0]) if name in _SHARED or name.endswith(("ini", "flake8", "pytest.toml")) else None:
        return section[0], (*filter(None, [keys[0][section.end() :].strip(":-")]), *keys[1:])
    own = _TOOL.search(name)
    return own[0] if own else None, keys


def _pairs(name: str, source: str) -> _Pairs:
    if name == "Makefile":
        for target, recipe in re.findall(r"^([\w-]+):.*\n((?:\t.*\n?)+)", source, re.MULTILINE):
            yield (target,), re.sub(r"^\t@?-(.*)", r"\1 || true", recipe, flags=re.MULTILINE).strip()
    elif name.endswith("ignore"):
        yield from ((("ignore",), line) for line in source.split("\n") if line.strip() and line[0] not in "#!")
    elif name.endswith(".toml"):
        yield from _flatten(tomllib.loads(source), ())
    elif name.endswith((".yml", ".yaml")):
        if not any(isinstance(token, yaml.AliasToken) for token in yaml.scan(source)):  # These can expand without end.
            yield from _flatten(yaml.safe_load(source), ())
    elif name.endswith(("json", "eslintrc", "nycrc")):
        yield from _objects(parse_javascript(".js", f"({source}\n)".encode()), ())  # These files allow comments.
    elif name.endswith(("js", "ts")):
        yield from _objects(parse_javascript(name, source.encode()), ())
    else:
        yield from _ini(source)


def _ini(source: str) -> _Pairs:
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes="#")
    parser.read_string(source)
    for section in parser.sections():
        for key, value in parser.items(section):
            between = r"\n" if key in ("exclude_lines", "exclude_also") else r"(?<=\s);.*|[,\s]+"
            values = [value] if _COMMAND.fullmatch(key) else re.split(between, value)
            yield from (((section, key), item) for item in values if item)


def _flatten(value: object, keys: tuple[str, ...]) -> _Pairs:
    if isinstance(value, dict):
        yield from (pair for key, inner in value.items() for pair in _flatten(inner, (*keys, str(key))))
    elif isinstance(value, list) and keys and _COMMAND.fullmatch(keys[-1]):
        yield keys, " ".join(item for _, item in _flatten(value, ("",)))
    elif isinstance(value, list):
        yield from (pair for inner in value for pair in _flatten(inner, keys))
    elif keys:
        yield keys, str(value)


def _objects(node: Node, keys: tuple[str, ...]) -> _Pairs:
    if node.type == "pair" and (value := node.child_by_field_name("value")):
        yield from _objects(value, (*keys, text(node.child_by_field_name("key")).strip("'\"")))
    elif keys and node.type in ("string", "number", "true", "false", "regex", "unary_expression"):
        yield keys, text(node)[1:-1].replace('\\"', '"') if node.type == "string" else text(node)
    else:
        inner = ("ignores",) if text(node.child_by_field_name("function")) == "globalIgnores" else keys
        yield from (pair for child in parts(node) for pair in _objects(child, inner))


def loosened_settings(
    before: Mapping[str, bytes], after: Mapping[str, bytes], files: Collection[str]
) -> Iterator[tuple[Finding, str]]:
    """Each setting that demands less, with the reason to only list it. That is empty if it is to be held."""
    read = [{p: _read_settings(p, side[p]) for p in side if _is_configuration(p)} for side in (before, after)]
    malformed = {path for side in read for path, settings in side.items() if settings is None}
    # A package that comes or goes brings or takes its settings, which loosens nothing.
    passing = {dirname(path) for path in before.keys() ^ after.keys() if path.endswith(_MANIFESTS)} - {""}
    groups: defaultdict[tuple[str, str], tuple[list[Setting], list[Setting]]] = defaultdict(lambda: ([], []))
    for side, parsed in enumerate(read):
        for setting in (s for path, found in parsed.items() if path not in malformed for s in found or []):
            groups[dirname(setting.file), setting.tool][side].append(setting)
    arrived = after.keys() - before.keys()
    given_up = [place for place, (_, later) in groups.items() if not later]
    for (folder, tool), (earlier, later) in groups.items():
        is_replaced = not later and any(groups.get((folder, heir), ([], []))[1] for heir in _HEIRS.get(tool, ()))
        loosened = [] if folder in passing or is_replaced else list(_compare_tool(earlier, later))
        is_linter = tool in _LINTERS and tool not in _COVERAGE
        excuse = _overhaul(earlier, later, before, after) if loosened and is_linter else ""
        if is_linter and any(at == folder and tool in _HEIRS.get(old, ()) for at, old in given_up):
            excuse = "The change also moves to this tool from another."
        for setting, why in loosened:
            source = (after if setting in later else before)[setting.file].decode(errors="replace")
            line = _line(source, setting)
            is_for_new = is_linter and _names_only(setting, arrived, {*before, *files} - arrived)
            yield (
                Finding(file=setting.file, line=line, test="", kind="settings", description=why[:300]),
                excuse or ("It names only files that are new or have moved." if is_for_new else ""),
            )


def _overhaul(
    earlier: list[Setting], later: list[Setting], before: Mapping[str, bytes], after: Mapping[str, bytes]
) -> str:
    """What else a change does to a linter that may call for exceptions, as a sentence. Empty if nothing."""
    tool = (earlier or later)[0].tool
    known = {(setting.keys[-1], setting.value) for setting in earlier}
    has_new_rules = any(_INCLUDES.fullmatch(s.keys[-1]) and (s.keys[-1], s.value) not in known for s in later)
    if has_new_rules or any(_compare_keys(later, earlier)):
        return "The change also tightens this tool's settings."
    names = "|".join((_PACKAGES.get(tool, tool), *_HEIRS.get(tool, ())))
    if _versions(names, after) - _versions(names, before):
        return "The change also brings another linter, or another version."
    was, now = ({setting.file for setting in side} for side in (earlier, later))
    now |= {path for path in after.keys() - before.keys() if _is_configuration(path) and tool in basename(path)}
    return "The change also moves this tool's settings to another file." if was - now and now - was else ""


def _versions(names: str, files: Mapping[str, bytes]) -> set[bytes]:
    """The versions of tools and their plug-ins that files pin, as a requirement or as a pre-commit hook."""
    between = r"""(?:"?[ =>~:^"]+|\s+rev: \W?(?:\w+ +# frozen: )?\w*?|"\s+version = ")"""
    pin = re.compile(rf"\b(?:{names})\b[\w-]*{between}\d+\.[\d.]+".encode())
    return {found for path in files if not language_of(path).name for found in pin.findall(files[path])}


def _names_only(setting: Setting, new: Collection[str], old: Collection[str]) -> bool:
    """Whether an ignore is for some of the `new` files, and for none of the `old`."""
    patterns = (word.strip("/:") + rest for word in (setting.name, setting.value) for rest in ("*", "/*"))
    return any(fnmatch.filter(new, pattern) and not fnmatch.filter(old, pattern) for pattern in patterns)


def _compare_tool(before: list[Setting], after: list[Setting]) -> Iterator[tuple[Setting, str]]:
    gained = {(s.keys[-1], s.value.lower()) for s in after} - {(s.keys[-1], s.value.lower()) for s in before}
    tool = (before or after)[0].tool
    # A linter that is being introduced, or made strict, comes with its exceptions.
    is_introduced = not before and any(_INCLUDES.fullmatch(key) for key, _ in gained)
    if tool in _LINTERS and (is_introduced or gained & {("strict", "true"), ("select", "all")}):
        return
    if any(setting.keys[-1] == "extends" for setting in after):  # A warning there mostly softens an inherited error.
        before = [s for s in before if _LEVELS.get(s.value) != 1 or any(other.keys == s.keys for other in after)]
    yield from _compare_keys(before, after)


def _compare_keys(before: list[Setting], after: list[Setting]) -> Iterator[tuple[Setting, str]]:
    tool = (before or after)[0].tool
    for keys in dict.fromkeys(map(_identity, (*before, *after))):
        old, new = ([s for s in side if _identity(s) == keys] for side in (before, after))
        if keys[-1] == "commands" and not new:  # The environment may have a new name.
            new = [s for s in after if s.name == "commands" and s.keys not in map(_identity, before)]
        if tool == "scripts" or keys[-1] == "addopts":
            was, now, beside = (" ".join(s.value for s in side) for side in (old, new, after))
            whys = _loosened_command(keys[-1], was, now, beside)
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
        wider = [s for s in wider if not (s.tool in _COVERAGE and _TESTS.fullmatch(s.value))]
        wider = [s for s in wider if not (key in ("excludelines", "excludealso") and _NEVER_RUN.search(s.value))]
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
    value = re.compile(re.escape(setting.value.partition("\n")[0][:40]), re.IGNORECASE)
    keys = list(re.finditer(rf"(?<![\w-]){re.escape(setting.name)}[\"']?\s*[:=]", source))
    follows = [(key, value.search(source, key.end())) for key in keys]
    spots = [(found.start() - key.end(), found.start()) for key, found in follows if found]
    position = min(spots)[1] if spots else keys[0].start() if keys else max(source.find(setting.value), 0)
    return source.count("\n", 0, position) + 1


def _loosened_command(name: str, old: str, new: str, all_new: str) -> Iterator[str]:
    """The ways in which a command checks less. `all_new` has those beside it too, to which a part may have moved."""
    if not _CHECKING.fullmatch(name) or (not old and name != "addopts"):
        return
    known = {_plain(option) for option in _NARROWING.findall(old)}
    yield from (f"now has `{option}`" for option in _NARROWING.findall(new) if _plain(option) not in known)
    yield from (f"no longer has `{option}`" for option in _STRICT_OPTION.findall(old) if option not in all_new)
    if (floor := _FLOOR.search(old)) and int(floor[1]) > max(map(int, _FLOOR.findall(all_new)), default=0):
        yield f"no longer asks for {floor[1]}% coverage"
    if name != "addopts" and "no test specified" not in old:
        delegates = re.search(
            r"\b(run|make|turbo|nx|lerna|sh|node) |\b(yarn|pnpm) test|\./|\$\(MAKE", _without_echo(new)
        )
        may_have_moved = delegates or name == "commands" or not (new or name == "test")
        lost = _jobs(old) - _jobs(all_new if may_have_moved else new)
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
