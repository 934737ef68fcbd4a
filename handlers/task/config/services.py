"""The `services` and `variables` keys of autodev.yml. Their values stay plain data, as a stored task holds them."""

import json
from collections.abc import Iterable
from typing import Annotated, NotRequired

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from autodev.agents.declared.services import of_container
from autodev.agents.languages.base.package import Service


def _text(value: object) -> object:
    return json.dumps(value) if isinstance(value, int | float) else value


def _image(name: str) -> str:
    if not of_container(name, "", {}):
        raise ValueError("name postgres, mysql, mariadb, redis or valkey, with a version or without: `postgres:16`")
    return name


_Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=200)]
_Value = Annotated[str, Field(max_length=4000), BeforeValidator(_text, json_schema_input_type=str | float | bool)]
Variables = Annotated[dict[_Name, _Value], Field(max_length=100)]


@with_config(ConfigDict(extra="forbid"))
class ServiceConfig(TypedDict):
    """A server on localhost. `variables` are its container image's, such as POSTGRES_PASSWORD."""

    image: Annotated[str, Field(max_length=200), AfterValidator(_image)]
    port: NotRequired[Annotated[int, Field(ge=1024, le=65535)]]
    variables: NotRequired[Variables]


def _long_form(value: object) -> object:
    return {"image": value} if isinstance(value, str) else value


Services = Annotated[
    list[Annotated[ServiceConfig, BeforeValidator(_long_form, json_schema_input_type=str | ServiceConfig)]],
    Field(max_length=5),
]


def services_of(configured: Iterable[ServiceConfig] | None) -> list[Service] | None:
    if configured is None:
        return None
    found = (of_container(each["image"], f"{each.get('port', 0)}:0", each.get("variables", {})) for each in configured)
    return list(filter(None, found))
