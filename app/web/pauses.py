"""Pausing and resuming work, for the API, the dashboard and the command line. Endpoints' docstrings are published."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict

from pydantic import BaseModel, Field

from autodev.app.core.errors import Refused, RetryLater
from autodev.app.core.scope import Viewer
from autodev.app.core.task import Json, RepositoryRef
from autodev.app.framework.endpoints import ApiRequest, Endpoint, Fields, Refusal
from autodev.app.framework.service import node_of
from autodev.app.github.api import NoAccess, Unavailable
from autodev.app.runtime.node import Node
from autodev.app.store import activity, kill_switch
from autodev.app.store.kill_switch import EVERYTHING, Hold
from autodev.app.web.operations import once


class Target(Fields):
    repository: str | None = Field(None, max_length=200, description="OWNER/NAME. Without it, everything.")


class Pause(BaseModel):
    repository: str | None = Field(description="Null for a pause of everything.")
    paused_by: str | None = Field(description="A writer's login. Null for the admin, whose pause no writer can lift.")
    since: float


class Switched(BaseModel):
    message: str
    pauses: list[Pause]


def _among(known: dict[int, str], name: str) -> RepositoryRef | None:
    found = (RepositoryRef(0, number, each) for number, each in known.items() if each.lower() == name.lower())
    return next(found, None)


async def _repository(node: Node, viewer: Viewer, name: str | None) -> RepositoryRef | None:
    """The repository that the viewer may pause under this name, or None for everything."""
    if name is None:
        if viewer.login:
            raise Refusal(403, "Only the admin can pause or resume everything. Name one of your repositories.")
        return None
    if viewer.login:
        if found := _among(dict(viewer.names), name):
            return found
        raise Refusal(404, "There is no such repository among those that you can write to.")
    try:
        found = await node.tasks.repository_named(name)
    except (NoAccess, Refused, RetryLater, Unavailable):  # The admin must be able to stop work while GitHub is down.
        if (found := _among(await node.database.read(activity.repositories), name)) is None:
            raise Refusal(503, f"GitHub cannot be asked about {name} now. Nothing was changed.") from None
    if found is None:
        raise Refusal(404, f"AutoDev is not installed on {name}. Write it as OWNER/NAME.")
    return found


async def pause(node: Node, viewer: Viewer, name: str | None) -> str:
    """Hold a repository's work, or all, and say what happened."""
    repository = await _repository(node, viewer, name)
    what = repository.name if repository else "All work"
    if not await node.database.write(kill_switch.pause, repository, node.clock.now(), viewer.login):
        return f"{what} was paused already."
    return f"{what} is paused. A model call that is under way still ends, and no other begins."


async def resume(node: Node, viewer: Viewer, name: str | None) -> str:
    """Lift a repository's pause, or that of everything, and say what happened."""
    database = node.database
    held = {hold.repository_id: hold.repository for hold in await database.read(kill_switch.seen_by, viewer)}
    # A repository may have been renamed or removed since it was paused.
    repository = (_among(held, name) if name else None) or await _repository(node, viewer, name)
    number, what = (repository.id, repository.name) if repository else (EVERYTHING, "Work")
    lifted = await database.write(kill_switch.resume, number, node.clock.now(), viewer.login)
    left = {hold.repository_id for hold in await database.read(kill_switch.seen_by, viewer)}
    if lifted:
        return (
            f"The pause of {what} is lifted, but all work is still paused."
            if EVERYTHING in left
            else f"{what} goes on."
        )
    if viewer.login and left & {number, EVERYTHING}:
        raise Refusal(
            403, f"The admin has paused {what if number in left else 'all work'}, and only they can resume it."
        )
    if repository:
        hint = " `autodev resume` alone lifts a pause of everything." * (EVERYTHING in left)
        raise Refusal(409, f"{what} is not paused by name.{hint}")
    return "There was no pause of everything to lift."


def _shown(hold: Hold) -> Json:
    return Pause.model_validate(asdict(hold) | {"repository": hold.repository or None}).model_dump()


async def list_pauses(request: ApiRequest[Fields] | ApiRequest[Target]) -> list[Json]:
    """What is paused, by whom and since when."""
    return list(map(_shown, await node_of(request.service).database.read(kill_switch.seen_by, request.viewer)))


async def _switch(request: ApiRequest[Target], change: Callable[[Node, Viewer, str | None], Awaitable[str]]) -> Json:
    async def act() -> Json:
        return {"message": await change(node_of(request.service), request.viewer, request.fields.repository)}

    return await once(request, "pauses", act) | {"pauses": await list_pauses(request)}


async def pause_work(request: ApiRequest[Target]) -> object:
    """Hold a repository's work before its next model call or push. The admin can also hold everything."""
    return await _switch(request, pause)


async def resume_work(request: ApiRequest[Target]) -> object:
    """Lift a pause. A writer cannot lift the admin's, and a repository's outlasts that of everything."""
    return await _switch(request, resume)


ENDPOINTS = [
    Endpoint("GET", "/api/pauses", list_pauses, list[Pause]),
    Endpoint("POST", "/api/pause", pause_work, Switched, Target),
    Endpoint("POST", "/api/resume", resume_work, Switched, Target),
]
