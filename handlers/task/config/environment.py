"""The `services`, `variables` and `toolchains` keys of autodev.yml. They stay plain data, as a task stores them."""

import json
import re
from collections.abc import Iterable
from typing import Annotated, NotRequired

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from autodev.agents.declared.services import of_container
from autodev.agents.environment.scripts import is_reserved
from autodev.agents.languages import TOOLCHAINS
from autodev.agents.languages.base.package import CONFIGURED, Requirement, Service


def _text(value: object) -> object:
    return json.dumps(value) if isinstance(value, int | float) else value


def _image(name: str) -> str:
    if not of_container(name, "", {}):
        raise ValueError("name postgres, mysql, mariadb, redis or valkey, with a version or without: `postgres:16`")
    return name


def _not_reserved(variables: dict[str, str]) -> dict[str, str]:
    if name := next(filter(is_reserved, variables), None):
        raise ValueError(f"AutoDev keeps {name} for itself. To change it for one command, set it in that command")
    return variables


_Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=200)]
_Value = Annotated[str, Field(max_length=4000), BeforeValidator(_text, json_schema_input_type=str | float | bool)]
_AnyVariables = Annotated[dict[_Name, _Value], Field(max_length=100)]
Variables = Annotated[_AnyVariables, AfterValidator(_not_reserved)]


@with_config(ConfigDict(extra="forbid"))
class ServiceConfig(TypedDict):
    """A server on localhost. `variables` are its container image's, such as POSTGRES_PASSWORD."""

    image: Annotated[str, Field(max_length=200), AfterValidator(_image)]
    port: NotRequired[Annotated[int, Field(ge=1024, le=65535)]]
    variables: NotRequired[_AnyVariables]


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


def _requirement(entry: str) -> Requirement:
    name, _, version = entry.lower().partition(":")
    programs = {word: each.program for each in TOOLCHAINS.values() for word in (each.name.lower(), each.program)}
    if name not in programs or not re.fullmatch(r"(\d{1,4}(\.\d{1,4}){0,2})?", version):
        raise ValueError(f"name one of {', '.join(TOOLCHAINS)}, with a version or without: `node:22`")
    return Requirement(programs[name], version, source=CONFIGURED)


def _toolchain(entry: str) -> str:
    needed = _requirement(entry)
    return f"{needed.program}:{needed.version}".rstrip(":")


Toolchains = Annotated[list[Annotated[str, AfterValidator(_toolchain)]], Field(max_length=10)]


def requirements_of(configured: Iterable[str] | None) -> list[Requirement] | None:
    return None if configured is None else [_requirement(entry) for entry in configured]
