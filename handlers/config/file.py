"""Reading one autodev.yml. A wrong one gets the line, the cause and the nearest valid key."""

import difflib
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from autodev.handlers.config.model import Config, Layer

MAX_BYTES = 64 * 1024
MAX_DEPTH = 8
MAX_FAULTS = 10
_NOTHING = "tag:yaml.org,2002:null"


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
    values: dict[str, Any] = {}
    lines: dict[str, int] = {}
    faults = []
    try:
        entries = _entries(content)
    except _Fault as fault:
        raise ConfigError(source, [fault.located], content) from None
    except yaml.YAMLError as error:
        raise ConfigError(source, [_syntax_fault(error, content)], content) from None
    for name, node in entries:
        try:
            key = _key(name, lines)
            lines[key] = name.start_mark.line + 1
            if node.tag != _NOTHING:
                values[key] = _value(key, node)
        except _Fault as fault:
            faults.append(fault.located)
    try:
        config = Config.model_validate(values)
    except ValidationError as error:
        for wrong in error.errors():
            key, cause = str(wrong["loc"][0]), wrong["msg"].removeprefix("Value error, ")
            faults.append((lines[key], f"`{key}` cannot be {str(wrong['input'])[:60]!r}: {cause}"))
    if faults:
        raise ConfigError(source, faults, content)
    return Layer(source, config.model_dump(exclude_unset=True))


def _entries(content: bytes) -> list[tuple[yaml.Node, yaml.Node]]:
    """As nodes, which know their lines. Nothing is constructed, so aliases cannot multiply."""
    depth = 0
    for event in yaml.parse(content, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise _Fault(event, f"it is nested more than {MAX_DEPTH} deep")
    documents = [node for node in yaml.compose_all(content, yaml.SafeLoader) if node.tag != _NOTHING]
    if len(documents) > 1:
        raise _Fault(documents[1], "a second document begins here; remove the `---` before it")
    if documents and not isinstance(documents[0], yaml.MappingNode):
        raise _Fault(documents[0], "expected lines of the form `key: value`, with a space after the colon")
    return list(documents[0].value) if documents else []


def _syntax_fault(error: yaml.YAMLError, content: bytes) -> tuple[int, str]:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        cause = ", ".join(filter(None, [error.context, error.problem]))
        if "'\\t'" in cause:
            cause += ". Use spaces, not tabs"
        elif "alias" in cause or " tag" in cause:
            cause += ". Put a value that begins with `*` or `!` in quotes"
        elif "'@'" in cause or "block mapping" in cause:
            cause += ". Check the indentation, and put a value that begins with `@`, `{` or `[` in quotes"
        return error.problem_mark.line + 1, f"this is not valid YAML: {cause}"
    return content[: getattr(error, "position", 0)].count(b"\n") + 1, "this is not text; save the file as UTF-8"


def _key(node: yaml.Node, seen: dict[str, int]) -> str:
    typed = node.value if isinstance(node, yaml.ScalarNode) else "?"
    spelled = {key.replace("_", ""): key for key in Config.model_fields}
    key = spelled.get("".join(letter for letter in typed.lower() if letter not in "-_ "))
    if key is None:
        [near] = difflib.get_close_matches(typed[:100].lower(), Config.model_fields, n=1, cutoff=0)
        raise _Fault(node, f"there is no key `{typed[:60]}`. The nearest is `{near}`")
    if key in seen:
        raise _Fault(node, f"`{key}` is already set on line {seen[key]}")
    return key


def _value(key: str, node: yaml.Node) -> str | list[str]:
    """Left as text for the key's own type to read, so that `base_branch: 1.10` is not a number."""
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    for item in items:
        if not isinstance(item, yaml.ScalarNode) or not item.tag.startswith("tag:yaml.org"):
            raise _Fault(item, f"`{key}` takes plain values. Put text with `{{`, `!` or `: ` in quotes")
    return [item.value for item in items if item.tag != _NOTHING] if items is node.value else str(node.value)
