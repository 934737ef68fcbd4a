"""A repository's file for a plugin, `.github/PLUGIN.yml`, laid over the one in its owner's `.github` repository."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from autodev.app.core.errors import Refused
from autodev.app.core.logs import logger
from autodev.app.framework import comments
from autodev.app.framework.errors import ConfigError
from autodev.app.github import text
from autodev.app.github.repository import Repository

M = TypeVar("M", bound=BaseModel)

MAX_BYTES = 64 * 1024
MAX_DEPTH = 20


async def fetch(repo: Repository, plugin: str, model: type[M]) -> M:
    values: dict[str, Any] = {}
    sources, notes = [], []
    for organisation in (True, False):
        names = await repo.names_in(".github", organisation=organisation)
        for path in (name for name in names if re.fullmatch(rf"\.github/{re.escape(plugin)}\.ya?ml", name, re.I)):
            sources.append(f"{repo.owner}/.github:{path}" if organisation else path)
            content = await _read(repo, path, organisation)
            values |= parse(content, sources[-1])
            notes += [f"{sources[-1]}, {note}" for note in comments.notes_on(content)[:10]]
    for note in notes:
        logger(f"autodev.plugin.{plugin}").warning(note, repository=repo.ref.name)
    try:
        return model.model_validate(values)
    except ValidationError as error:
        faults = [*map(_fault, error.errors()[:10]), *notes]
        raise _wrong(" or ".join(sources) or f".github/{plugin}.yml", "\n".join(faults)) from None


def _fault(fault: Mapping[str, Any]) -> str:
    said = f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
    if fault["input"] is None:
        return f"{said}. It is empty: give a value, or remove the line"
    # YAML reads `12:30` and `1.10` as numbers, and `no` as false.
    if fault["type"] == "string_type" and not isinstance(fault["input"], list | dict):
        return f"{said}. Put it in quotes"
    return said


async def _read(repo: Repository, path: str, organisation: bool) -> bytes:
    try:
        return await repo.read(path, organisation=organisation) or b""
    except Refused as refusal:
        if refusal.status != 413:
            raise
        raise _wrong(path, "it is over 64 KB") from None


def parse(content: bytes, source: str) -> dict[str, Any]:
    if len(content) > MAX_BYTES:
        raise _wrong(source, "it is over 64 KB")
    try:
        depth = 0
        for event in yaml.parse(content, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent):
                raise _wrong(source, f"it is nested more than {MAX_DEPTH} deep, or has an alias (`*name`)")
        values = yaml.safe_load(content)
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise _wrong(source, str(error).replace('in "<byte string>", ', "") + false_space(content)) from None
    if not isinstance(values, dict | None):
        raise _wrong(source, "expected lines of the form `key: value`" + false_space(content))
    return values or {}


def false_space(content: bytes) -> str:
    """For a character that looks like a space, YAML's own message points at nothing, or at another line."""
    for number, line in enumerate(content.decode(errors="replace").splitlines(), 1):
        if found := re.search(r"(?:^ *-?|:)([\t\xa0])", line):
            return f"\nLine {number} has a {'tab' if found[1].isascii() else 'no-break space'}. Use plain spaces."
    return ""


def _wrong(source: str, cause: str) -> ConfigError:
    return ConfigError(f"{text.code(source)} is wrong:\n\n{text.fenced(cause)}")
