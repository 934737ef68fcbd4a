"""A tool is a pydantic model: its docstring and fields are what the agent reads, and `run` is what happens."""

import functools
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from autodev.agents.guards import Rules
from autodev.agents.models import ToolSpec
from autodev.agents.sandbox import Sandbox
from autodev.agents.workspace import Checkout

MAX_OUTPUT = 24_000


@dataclass(frozen=True)
class ToolContext:
    """What tools work on. `progress` is told of each call, and `logs` comes from the `AgentInput`."""

    checkout: Checkout
    sandbox: Sandbox
    rules: Rules
    progress: Callable[[str], None] | None = None
    logs: Mapping[str, Path] = field(default_factory=dict)


class Tool(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: ClassVar[str]
    writes: ClassVar[bool] = False

    @classmethod
    def available(cls, context: ToolContext) -> bool:
        return True

    @classmethod
    def spec(cls) -> ToolSpec:
        return ToolSpec(cls.name, " ".join((cls.__doc__ or "").split()), schema_of(cls))

    def subject(self) -> str:
        """What the call is about, for a progress line. By default, its first text."""
        return next((value for _, value in self if isinstance(value, str)), "")

    @abstractmethod
    async def run(self, context: ToolContext) -> str:
        """Do what the call asks, and return what the model is told. Raises `ToolError`."""


class ToolError(Exception):
    """A call was refused or failed. The message is for the model: it gives the cause and what to try instead."""


class EngineBroken(Exception):
    """A tool cannot work at all, so the run ends. The message is for a maintainer."""


def foreign_tool(
    spec: ToolSpec, call: Callable[[dict[str, Any]], Awaitable[str]], *, writes: bool = False
) -> type[Tool]:
    """A tool that another program declares, checks the input of, and runs."""

    class Foreign(Tool):
        model_config = ConfigDict(extra="allow")

        @classmethod
        def spec(cls) -> ToolSpec:
            return spec

        async def run(self, context: ToolContext) -> str:
            return await call(self.model_extra or {})

    Foreign.name, Foreign.writes = spec.name, writes
    return Foreign


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


@functools.lru_cache(maxsize=256)
def schema_of(model: type[BaseModel]) -> dict[str, Any]:
    """The JSON schema that a model is shown. It is shared, so copy it before changing it."""
    schema = model.model_json_schema(schema_generator=_WithoutTitles)
    return {key: value for key, value in schema.items() if key not in ("title", "description")}


def explain(error: ValidationError) -> str:
    faults = (f"{'.'.join(map(str, fault['loc'])) or 'input'}: {fault['msg']}" for fault in error.errors()[:10])
    return "\n".join(["The input is not valid. Correct it and call again.", *faults])


def clip(text: str, limit: int, advice: str) -> str:
    """Cut at a line's end where there is one, and say how to get the rest."""
    if len(text) <= limit:
        return text
    kept = text[:limit].rpartition("\n")[0] or text[:limit]
    return f"{kept}\n[Cut: {len(text) - len(kept)} more characters. {advice}]"
