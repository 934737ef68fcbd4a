"""The settings that each role has, such as AUTODEV_PLANNER_MODEL. They are made from the registry of roles."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, create_model

from autodev.agents.models import Effort
from autodev.agents.roles.registry import ROLES
from autodev.app.core.settings import AnyCase, FromEnvironment

AnyEffort = Annotated[Effort | None, BeforeValidator(lambda effort: None if effort == "none" else effort), AnyCase]
Engine = Annotated[Literal["autodev", "claude-code"], AnyCase]


def _fields() -> Iterator[tuple[str, Any]]:
    for name, role in ROLES.items():
        about = f"The model of the role `{name}`, if not AUTODEV_MODEL."
        yield f"{name}_model", (str | None, Field(None, description=about))
        about = f"How hard the role `{name}` thinks. `none` is for a model that has no such setting."
        yield f"{name}_effort", (AnyEffort, Field(role.effort, description=about))
        if role.edits_code:
            about = f"Whose tools the role `{name}` works with. If unset, the coder's engine, or else `autodev`."
            yield f"{name}_engine", (Engine | None, Field(None, description=about))


if TYPE_CHECKING:  # A type checker cannot follow a class that is made at run time.
    RoleSettings = FromEnvironment
else:
    RoleSettings = create_model(
        "RoleSettings", __base__=FromEnvironment, __doc__="Each role's model.", **dict(_fields())
    )
