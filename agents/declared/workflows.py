"""A GitHub Actions workflow file as plain data. What is in doubt is `Unreadable`, and is never guessed at."""

import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import yaml

# As written: to GitHub `on` is a word, and not YAML 1.1's true.
Value: TypeAlias = str | list["Value"] | dict[str, "Value"]
Keys: TypeAlias = dict[str, Value]

PATH = re.compile(r"\.github/workflows/[^/]+\.ya?ml", re.IGNORECASE)
MAX_BYTES = 1024 * 1024
# With the aliases spelled out.
MAX_NODES = 100_000


class Unreadable(Exception):
    pass


@dataclass(frozen=True)
class Workflow:
    # All but `on` and `jobs`.
    shared: Keys
    # Each event's filters.
    events: dict[str, Keys]
    # By id.
    jobs: dict[str, Keys]


def load(content: bytes) -> Keys:
    """The top level of a workflow or of an action."""
    if len(content) > MAX_BYTES:
        raise Unreadable
    try:
        node = yaml.compose(content, yaml.BaseLoader)
        return keys(_value(node, itertools.count()) if node else "")
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
        raise Unreadable from None


@functools.lru_cache(maxsize=256)
def parse(content: bytes) -> Workflow:
    top = load(content)
    on, jobs = top.pop("on", ""), top.pop("jobs", "")
    if top and not jobs and set(top) - {"name", "run-name", "permissions", "env", "concurrency", "defaults"}:
        raise Unreadable
    events = keys(on) if isinstance(on, dict) else dict.fromkeys((event.lower() for event in words(on)), "")
    if jobs and not (events and all(re.fullmatch("[a-z_]+", event) for event in events) and "true" not in events):
        raise Unreadable
    filters = {event: keys(given) for event, given in events.items() if event != "schedule"}
    return Workflow(top, filters, {name: keys(job) for name, job in keys(jobs).items()})


def _value(node: yaml.Node, count: Iterator[int]) -> Value:
    if next(count) > MAX_NODES:
        raise Unreadable
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, count) for item in node.value]
    if isinstance(node, yaml.ScalarNode):
        return "" if node.style is None and node.value in ("~", "null", "Null", "NULL") else str(node.value)
    found = {str(_value(key, count)): _value(value, count) for key, value in node.value}
    if len(found) < len(node.value) or "<<" in found:  # Parsers disagree on which value then counts.
        raise Unreadable
    return found


def keys(value: Value) -> Keys:
    """A mapping, with its keys in lower case. It may be left empty."""
    if value == "":
        return {}
    if not isinstance(value, dict) or len({key.lower() for key in value}) < len(value):
        raise Unreadable
    return {key.lower(): item for key, item in value.items()}


def words(value: Value) -> list[str]:
    """One word, or a list of them."""
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise Unreadable
    return [str(item) for item in items if item]


def texts(value: Value) -> Iterator[str]:
    """Every key and every scalar, at any depth."""
    if isinstance(value, str):
        yield value
    else:
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from texts(item)
