"""A plugin's settings, and the operator's settings for all plugins."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin
from zoneinfo import ZoneInfo

from pydantic import Field, SecretBytes, SecretStr, ValidationInfo, field_validator

from autodev.app.core.settings import CommaList, FromEnvironment, split_commas


class Settings(FromEnvironment):
    """A pydantic model whose field `some_name` is the variable `AUTODEV_SOME_NAME`.

    A list is written with commas or as JSON, and a dict as JSON. What is typed `SecretStr` never reaches the log.
    """

    @field_validator("*", mode="before")
    @classmethod
    def _read_collections(cls, value: object, info: ValidationInfo) -> object:
        kinds = set(_kinds(cls.model_fields[info.field_name or ""].annotation))
        if isinstance(value, str) and kinds & {list, set, frozenset, tuple, dict}:
            return json.loads(value) if dict in kinds or value.startswith("[") else split_commas(value)
        return value


@dataclass(frozen=True)
class DeclaredSettings:
    """A settings class that a router was given."""

    kind: type[Settings]


class PluginSettings(FromEnvironment):
    """Which plugins are loaded, and the time zone of their schedules."""

    plugins: CommaList = Field([], description="Files and modules to load as plugins.")
    disabled_plugins: CommaList = Field([], description="Installed plugins to leave out.")
    time_zone: ZoneInfo = Field(ZoneInfo("UTC"), description="For daily schedules and the briefing.")


def _kinds(annotation: Any) -> Iterator[object]:
    if (origin := get_origin(annotation)) in (Union, UnionType, Annotated):
        for option in get_args(annotation)[: 1 if origin is Annotated else None]:
            yield from _kinds(option)
    else:
        yield origin or annotation


def secrets_in(value: object) -> Iterator[str]:
    """The secret values anywhere inside a setting."""
    match value:
        case SecretStr():
            yield value.get_secret_value()
        case SecretBytes():
            yield value.get_secret_value().decode(errors="replace")
        case dict():
            yield from secrets_in(list(value.values()))
        case list() | tuple() | set() | frozenset():
            for item in value:
                yield from secrets_in(item)
