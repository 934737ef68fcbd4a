"""Reading one autodev.yml. A wrong one gets the line, the cause and the nearest valid key."""

import difflib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from autodev.agents.guards.rules import shown
from autodev.app.framework import comments
from autodev.app.framework.config import false_space
from autodev.handlers.task.config import patterns
from autodev.handlers.task.config.model import Config, Layer, PackageConfig

MAX_BYTES = 64 * 1024
MAX_DEPTH = 8
MAX_ALIASES = 100
MAX_FAULTS = 10
_NOTHING = "tag:yaml.org,2002:null"
_PATHS = ("allowed_paths", "blocked_paths", "protected_paths")
_PROSE = ("instructions", "commit_format")
# What cannot mean what was typed. The model is more lenient, because stored tasks must still pass it.
_FAULT_IN: dict[str, Callable[[str], str | None]] = {
    **dict.fromkeys(_PATHS, patterns.path_fault),
    **dict.fromkeys(("test_command", "setup", "checks", "app_command", "commit_format"), patterns.quoting_fault),
    "depends_on": patterns.folder_fault,
    "ignore_checks": patterns.check_fault,
    "instructions": lambda _: None,
}


class ConfigError(Exception):
    def __init__(self, source: str, faults: list[tuple[int, str]], content: bytes = b"") -> None:
        super().__init__("\n".join(f"{source}, line {line}: {cause}" for line, cause in sorted(faults)[:MAX_FAULTS]))
        self.content = content


class _Fault(Exception):
    def __init__(self, at: Any, cause: str) -> None:
        self.located = (at.start_mark.line + 1, cause)


def read_layer(path: Path) -> Layer:
    with path.open("rb") as file:
        return parse_config(file.read(MAX_BYTES + 1), str(path))


def parse_config(content: bytes, source: str) -> Layer:
    if len(content) > MAX_BYTES:
        raise ConfigError(source, [(1, f"the file is over {MAX_BYTES // 1024} KB")])
    reader = _Reader()
    try:
        values = reader.settings(_document(content), Config, ())
    except _Fault as fault:
        line, cause = fault.located
        raise ConfigError(source, [(line, cause + false_space(content).replace("\n", ". "))], content) from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # The last two, from an escape such as \UFFFFFFFF.
        raise ConfigError(source, [_syntax_fault(error, content)], content) from None
    try:
        config = Config.model_validate(values)
    except ValidationError as error:
        for wrong in error.errors():
            place = max((place for place in reader.lines if wrong["loc"][: len(place)] == place), key=len)
            cause = wrong["msg"].removeprefix("Value error, ")
            reader.faults.append(
                (reader.lines[place], f"`{place[-1]}` cannot be {str(wrong['input'])[:60]!r}: {cause}")
            )
    if reader.faults:
        raise ConfigError(source, reader.faults, content)
    return Layer(
        source,
        {key: getattr(config, key) for key in values},
        [f"`{source}`, {note}" for note in reader.notes[:MAX_FAULTS]],
    )


class _Reader:
    """Turns nodes into values, remembering each key's line and going on past a wrong one."""

    def __init__(self) -> None:
        self.lines: dict[tuple[str, ...], int] = {}
        self.faults: list[tuple[int, str]] = []
        self.notes: list[str] = []

    def settings(self, node: yaml.Node | None, model: type[BaseModel], within: tuple[str, ...]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name, value in _entries(node):
            try:
                key = self._place(name, (*within, _key(name, model)))[-1]
                if value.tag != _NOTHING:
                    values[key] = self._packages(value) if key == "packages" else _value(key, value)
                self._note_comments(key, name, value, model)
            except _Fault as fault:
                self.faults.append(fault.located)
        return values

    def _note_comments(self, key: str, name: yaml.Node, node: yaml.Node, model: type[BaseModel]) -> None:
        for item in _items(node):
            if cut := comments.cut_short(name, item, prose=key in _PROSE):
                if key in _PATHS and not cut.kept and item is not node:
                    _check(key, item, cut.whole)
                elif _takes(model, key, cut.whole):
                    self.notes.append(cut.note(key))

    def _packages(self, node: yaml.Node) -> dict[str, Any]:
        packages = {}
        for name, value in _entries(node):
            place = self._place(name, ("packages", folder := _text(name)))
            if fault := patterns.folder_fault(folder[:4000]):
                self.faults.append((self.lines[place], f"{shown(folder[:60])} cannot be a package's folder: {fault}"))
            else:
                packages[folder] = self.settings(value, PackageConfig, place)
        return packages

    def _place(self, name: yaml.Node, place: tuple[str, ...]) -> tuple[str, ...]:
        if place in self.lines:
            raise _Fault(name, f"`{place[-1]}` is already set on line {self.lines[place]}")
        self.lines[place] = name.start_mark.line + 1
        return place


def _entries(node: yaml.Node | None) -> list[tuple[yaml.Node, yaml.Node]]:
    if node is None or node.tag == _NOTHING:
        return []
    if not isinstance(node, yaml.MappingNode):
        raise _Fault(node, "expected lines of the form `key: value`, with a space after the colon")
    return list(node.value)


def _text(node: yaml.Node) -> str:
    return str(node.value) if isinstance(node, yaml.ScalarNode) else "?"


def _document(content: bytes) -> yaml.Node | None:
    """As nodes, which know their lines."""
    depth = aliases = 0
    for event in yaml.parse(content, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > MAX_DEPTH or aliases > MAX_ALIASES:
            raise _Fault(event, f"it is nested more than {MAX_DEPTH} deep, or has more than {MAX_ALIASES} aliases")
    documents = [node for node in yaml.compose_all(content, yaml.SafeLoader) if node.tag != _NOTHING]
    if len(documents) > 1:
        raise _Fault(documents[1], "a second document begins here; remove the `---` before it")
    return documents[0] if documents else None


def _syntax_fault(error: Exception, content: bytes) -> tuple[int, str]:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        cause = ", ".join(filter(None, [error.context, error.problem]))
        if "'\\t'" in cause:
            cause += ". Use spaces, not tabs"
        elif hint := false_space(content):
            cause += f". {hint.strip()}"
        elif "'`'" in cause:
            cause += ". Remove Markdown's backticks"
        elif "escape" in cause:
            cause += ". Separate folders with `/`, and put other text with a backslash in single quotes"
        elif "flow sequence" in cause:
            cause += ". Close the `[`, and put an item with `#`, `?`, `{` or `[` in quotes"
        elif "alias" in cause or " tag" in cause:
            cause += ". Put a value that begins with `*` or `!` in quotes"
        elif "'@'" in cause or "block mapping" in cause:
            cause += ". Check the indentation, and put a value that has `#`, or begins with `@`, `{` or `[`, in quotes"
        return error.problem_mark.line + 1, f"this is not valid YAML: {cause}"
    return content[: getattr(error, "position", 0)].count(b"\n") + 1, "this is not text; save the file as UTF-8"


def _key(node: yaml.Node, model: type[BaseModel]) -> str:
    typed, spelled = _text(node), {key.replace("_", ""): key for key in model.model_fields}
    if key := spelled.get("".join(letter for letter in typed.lower() if letter not in "-_ ")):
        return key
    [near] = difflib.get_close_matches(typed[:100].lower(), model.model_fields, n=1, cutoff=0)
    raise _Fault(node, f"there is no key `{typed[:60]}`. The nearest is `{near}`")


def _value(key: str, node: yaml.Node) -> str | list[str]:
    """Left as text for the key's own type to read, so that `base_branch: 1.10` is not a number."""
    items = _items(node)
    for item in items:
        if not isinstance(item, yaml.ScalarNode) or not item.tag.startswith("tag:yaml.org"):
            raise _Fault(item, f"`{key}` takes plain values. Put text with `{{`, `!` or `: ` in quotes")
        if item.tag != _NOTHING:
            _check(key, item, item.value.strip())
    return [item.value for item in items if item.tag != _NOTHING] if items is node.value else str(node.value)


def _items(node: yaml.Node) -> list[Any]:
    return node.value if isinstance(node, yaml.SequenceNode) else [node]


def _check(key: str, node: yaml.Node, text: str) -> None:
    if fault := _FAULT_IN.get(key, patterns.name_fault)(text[:4000]):
        raise _Fault(node, f"`{key}` cannot be {shown(text[:60])}: {fault}")


def _takes(model: type[BaseModel], key: str, text: str) -> bool:
    """After a number, a switch or a pattern, what follows `#` can only have been a comment."""
    try:
        return bool(model.model_validate({key: text}))
    except ValidationError:
        return False
