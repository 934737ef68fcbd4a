"""A person's role in a repository."""

from typing import Literal, get_args

from autodev.app.github.repository import Repository
from autodev.app.github.rest import segment

Role = Literal["read", "triage", "write", "maintain", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)


def checked(role: Role) -> Role:
    """Return the role, or raise a `ValueError` if there is no such role."""
    if role not in ROLES:
        raise ValueError(f"The role must be one of {', '.join(ROLES)}, not {role!r}")
    return role


async def roles_of(repo: Repository, login: str) -> tuple[Role, ...]:
    """The person's role and all below it. A custom role counts as the permission that it is based on."""
    found = await repo.rest.find(f"/collaborators/{segment(login)}/permission") or {}
    role = next((name for name in (found.get("role_name"), found.get("permission")) if name in ROLES), None)
    return ROLES[: ROLES.index(role) + 1] if role else ()
