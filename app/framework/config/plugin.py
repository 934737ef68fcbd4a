"""Lay a plugin's configuration files over each other, and check them against its model."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from autodev.app.core.logs import logger
from autodev.app.framework.config import comments
from autodev.app.framework.config.file import MAX_FAULTS, ConfigFile, fetch_files, wrong
from autodev.app.github.repository import Repository

M = TypeVar("M", bound=BaseModel)


async def fetch(repo: Repository, plugin: str, model: type[M]) -> M:
    files = await fetch_files(repo, plugin)
    values, notes = combine(files)
    for note in notes:
        logger(f"autodev.plugin.{plugin}").warning(note, repository=repo.ref.name)
    try:
        return model.model_validate(values)
    except ValidationError as error:
        source = " or ".join(file.source for file in files) or f".github/{plugin}.yml"
        raise wrong([f"{source}:", *map(_fault, error.errors()[:MAX_FAULTS]), *notes]) from None


def combine(files: Sequence[ConfigFile]) -> tuple[dict[str, Any], list[str]]:
    """The values, and a note for each that a `#` may have cut short."""
    values: dict[str, Any] = {}
    notes = []
    for file in files:
        if keys := file.parse(max_depth=20, max_aliases=0):
            notes += [f"{file.source}, {note}" for note in comments.notes_on(keys)][:MAX_FAULTS]
            try:
                values |= yaml.SafeLoader("").construct_document(keys)
            except (yaml.YAMLError, ValueError) as error:
                raise wrong([f"{file.source}: {error}"]) from None
    return values, notes


def _fault(fault: Mapping[str, Any]) -> str:
    said = f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
    if fault["input"] is None:
        return f"{said}. It is empty: give a value, or remove the line"
    # YAML reads `12:30` and `1.10` as numbers, and `no` as false.
    if fault["type"] == "string_type" and not isinstance(fault["input"], list | dict):
        return f"{said}. Put it in quotes"
    return said
