"""Notice at once that an edit broke a file. Parses only; nothing is executed."""

import json
import tomllib
from collections.abc import Callable
from pathlib import PurePosixPath

import yaml

from autodev.agents.languages import every


def _parse_yaml(data: bytes) -> object:
    # Events, not values: custom tags pass, and aliases are not expanded.
    return list(yaml.parse(data, yaml.SafeLoader))


PARSERS: dict[str, Callable[[bytes], object]] = {
    **{f".{suffix}": parser for suffix, parser in every(lambda language: language.parsers.items())},
    ".json": json.loads,
    ".toml": lambda data: tomllib.loads(data.decode()),
    ".yml": _parse_yaml,
    ".yaml": _parse_yaml,
}


def new_syntax_error(path: str, before: bytes | None, after: bytes) -> str | None:
    """The syntax error that an edit has caused. A file that did not parse before, such as a template, has none."""
    parser = PARSERS.get(PurePosixPath(path).suffix)
    if parser is None or (before and _error(parser, before)):
        return None
    return _error(parser, after)


def _error(parser: Callable[[bytes], object], data: bytes) -> str | None:
    try:
        parser(data)
    except SyntaxError as error:
        return f"line {error.lineno}: {error.msg}"
    except (ValueError, yaml.YAMLError, RecursionError, MemoryError) as error:
        return " ".join(str(error).split())[:300] or "nested too deeply"
    return None
