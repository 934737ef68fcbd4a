"""Check an autodev.yml key by key. A wrong one gets the line, the cause and the nearest valid key."""

import difflib
from collections.abc import Callable, Sequence
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from autodev.agents.guards import shown
from autodev.app.framework.config import comments
from autodev.app.framework.config.file import MAX_FAULTS, NOT_KEYS, NULL, ConfigFile, fetch_files, line_of
from autodev.app.framework.service import Service
from autodev.app.github.repository import Repository
from autodev.handlers.task import patterns
from autodev.handlers.task.config.model import (
    Config,
    ConfigKeys,
    EffectiveConfig,
    Layer,
    PackageConfig,
    combine,
    file_model,
)
from autodev.handlers.task.settings import BotSettings

_PATHS = ("allowed_paths", "blocked_paths", "protected_paths")
_PROSE = ("instructions", "commit_format")
# What cannot mean what was typed.
_FAULT_IN: dict[str, Callable[[str], str | None]] = {
    **dict.fromkeys(_PATHS, patterns.path_fault),
    **dict.fromkeys(("setup", "checks", "commit_format"), patterns.quoting_fault),
    "depends_on": patterns.folder_fault,
    "ignore_checks": patterns.check_fault,
    "instructions": lambda _: None,
}


class _Fault(Exception):
    def __init__(self, at: yaml.Node, cause: str) -> None:
        self.located = (line_of(at), cause)


async def fetch_config(service: Service, repo: Repository) -> EffectiveConfig:
    """The repository's effective configuration, from its default branch."""
    model = file_model(service.supplied(ConfigKeys))
    return read_config(await fetch_files(repo, "autodev"), service.settings_of(BotSettings), model)


def read_config(files: Sequence[ConfigFile], operator: BotSettings, model: type[Config]) -> EffectiveConfig:
    return combine([read_layer(file, model) for file in files], operator, model)


def read_layer(file: ConfigFile, model: type[Config] = Config) -> Layer:
    reader = _Reader()
    values = reader.settings(file.parse(max_depth=8, max_aliases=100), model, ())
    try:
        config = model.model_validate(values)
    except ValidationError as error:
        for wrong in error.errors():
            place = max((place for place in reader.lines if wrong["loc"][: len(place)] == place), key=len)
            cause = wrong["msg"].removeprefix("Value error, ")
            reader.faults.append(
                (reader.lines[place], f"`{place[-1]}` cannot be {str(wrong['input'])[:60]!r}: {cause}")
            )
    if reader.faults:
        raise file.error(reader.faults)
    return Layer(
        file.source,
        {key: getattr(config, key) for key in values},
        [f"`{file.source}`, {note}" for note in reader.notes[:MAX_FAULTS]],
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
                if value.tag != NULL:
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
        self.lines[place] = line_of(name)
        return place


def _entries(node: yaml.Node | None) -> list[tuple[yaml.Node, yaml.Node]]:
    if node is None or node.tag == NULL:
        return []
    if not isinstance(node, yaml.MappingNode):
        raise _Fault(node, NOT_KEYS)
    return list(node.value)


def _text(node: yaml.Node) -> str:
    return str(node.value) if isinstance(node, yaml.ScalarNode) else "?"


def _key(node: yaml.Node, model: type[BaseModel]) -> str:
    typed, spelled = _text(node), {key.replace("_", ""): key for key in model.model_fields}
    if key := spelled.get("".join(letter for letter in typed.lower() if letter not in "-_ ")):
        return key
    [near] = difflib.get_close_matches(typed[:100].lower(), model.model_fields, n=1, cutoff=0)
    raise _Fault(node, f"there is no key `{typed[:60]}`. The nearest is `{near}`")


def _value(key: str, node: yaml.Node) -> object:
    """Left as text for the key's own type to read, so that `base_branch: 1.10` is not a number."""
    if key in ("services", "variables"):
        return [_nested(item) for item in _items(node)] if key == "services" else _nested(node)
    items = _items(node)
    for item in items:
        if not isinstance(item, yaml.ScalarNode) or not item.tag.startswith("tag:yaml.org"):
            raise _Fault(item, f"`{key}` takes plain values. Put text with `{{`, `!` or `: ` in quotes")
        if item.tag != NULL:
            _check(key, item, item.value.strip())
    return [item.value for item in items if item.tag != NULL] if items is node.value else str(node.value)


def _nested(node: yaml.Node) -> object:
    if isinstance(node, yaml.MappingNode):
        return {_text(name): _nested(value) for name, value in node.value}
    if not isinstance(node, yaml.ScalarNode) or not node.tag.startswith("tag:yaml.org"):
        raise _Fault(node, "give a plain value here. Put text with `[`, `!` or `: ` in quotes")
    return str(node.value)


def _items(node: yaml.Node) -> list[Any]:
    return node.value if isinstance(node, yaml.SequenceNode) else [node]


def _check(key: str, node: yaml.Node, text: str) -> None:
    usual = patterns.quoting_fault if key.endswith("_command") else patterns.name_fault
    if fault := _FAULT_IN.get(key, usual)(text[:4000]):
        raise _Fault(node, f"`{key}` cannot be {shown(text[:60])}: {fault}")


def _takes(model: type[BaseModel], key: str, text: str) -> bool:
    """After a number, a switch or a pattern, what follows `#` can only have been a comment."""
    try:
        return bool(model.model_validate({key: text}))
    except ValidationError:
        return False
