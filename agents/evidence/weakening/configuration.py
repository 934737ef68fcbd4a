"""Flatten the settings of test runners and linters, so that moving them to another file or format changes nothing."""

import configparser
import re
import tomllib
from collections.abc import Iterator
from typing import NamedTuple

import yaml
from tree_sitter import Node

from autodev.agents.languages import every
from autodev.agents.languages.base.syntax import parts, text
from autodev.agents.languages.javascript.outline import parse as parse_javascript

_TOOL = re.compile("|".join(every(lambda language: (*language.tests.runners, *language.tests.linters))))
_SHARED = every(lambda language: language.tests.shared_settings)
_PARTLY_READ = dict(every(lambda language: language.tests.own_settings.items()))
_OWN_FILE = re.compile(rf"\.?({_TOOL.pattern}|vite)(rc|ignore|config)?(\.(config|workspace|base|build))?(\.\w+)?")
_COMMAND = re.compile(r"addopts|commands")

_Pairs = Iterator[tuple[tuple[str, ...], str]]


class Setting(NamedTuple):
    tool: str
    keys: tuple[str, ...]  # In lower case, without `-` and `_`.
    value: str  # One element, if the setting is a list.
    name: str  # The last key as written.
    file: str


def is_configuration(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in (*_SHARED, *_PARTLY_READ, "Makefile") or (
        bool(_OWN_FILE.fullmatch(name)) and not name.endswith((".py", ".md"))
    )


def read_settings(path: str, source: bytes) -> list[Setting] | None:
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
    if name == "Makefile" or keys[:1] == ("scripts",) or keys[0].startswith("testenv") or keys[:2] == ("tool", "tox"):
        return "scripts", keys[-1:]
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
            values = [value] if _COMMAND.fullmatch(key) else re.split(r"[,\s]+", value)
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
