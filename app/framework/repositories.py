"""The repositories that a person may see, and what plugins put on the page of one."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import BaseModel, Field

from autodev.app.core.scope import Viewer
from autodev.app.framework.endpoints import ApiRequest, Endpoint, Fields, Refusal
from autodev.app.framework.page import Block, Tone
from autodev.app.framework.readings import FRESH_SECONDS, LIVE_SECONDS, Reading, readings
from autodev.app.framework.service import Service, node_of
from autodev.app.github.api import NoAccess
from autodev.app.github.app import GitHubApp
from autodev.app.github.repository import Repository
from autodev.app.store import activity


class Listed(BaseModel):
    id: int
    name: str
    served: bool = Field(True, description="False if it only has tasks from before the App lost it.")


class RepositoryList(BaseModel):
    repositories: list[Listed]
    github: str | None = Field(description="Why GitHub's list is missing or old, if so.")


class Accepted(BaseModel):
    """The answer of an operation on a repository."""

    message: str
    task_id: str | None = Field(None, description="The task that does it, under `/api/tasks`.")
    url: str | None = Field(None, description="The result on GitHub.")


@dataclass(frozen=True)
class Input:
    name: str
    label: str
    value: str = ""
    hint: str = ""


@dataclass(frozen=True)
class Form:
    """A button for the operation at `POST /api/repositories/{id}/PATH`."""

    path: str
    label: str
    note: str = ""
    inputs: Sequence[Input] = ()
    fixed: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Item:
    """A line of a list, which opens."""

    # It changes with whatever the form stands for, so that a live update replaces both together.
    id: str
    title: str
    blocks: Sequence[Block]
    tone: Tone = "idle"
    form: Form | None = None


@dataclass(frozen=True)
class Panel:
    title: str
    blocks: Sequence[Block]
    items: Sequence[Item] = ()
    form: Form | None = None
    # In the narrow column.
    aside: bool = False


@dataclass(frozen=True)
class PagePart:
    panels: Sequence[Panel]
    # What the panels were made from, if that came from GitHub.
    reading: Reading[Any] | None = None


@dataclass(frozen=True)
class RepositoryPanels:
    """A supply that adds to a repository's page. It is told how many seconds old a reading of GitHub may be."""

    read: Callable[[Service, Listed, float], Awaitable[PagePart]]


async def _served(app: GitHubApp) -> dict[int, str]:
    active = [each["id"] for each in await app.installations() if not each.get("suspended_at")]
    found = [ref for installation in active for ref in await app.repositories(installation)]
    return {ref.id: ref.name for ref in found if await app.allows(ref.name)}


async def listed_for(service: Service, viewer: Viewer, max_age: float = FRESH_SECONDS) -> Reading[list[Listed]]:
    """The viewer's repositories, by name. While GitHub is down, the admin has at least those with a task."""
    if viewer.login:
        reading, names = Reading[Any](viewer.names), dict(viewer.names)
    else:
        reading = await service.resource(readings).get("repositories", partial(_served, service.github), max_age)
        names = await node_of(service).database.read(activity.repositories) | (reading.value or {})
    served = names if reading.value is None else reading.value
    found = [Listed(id=number, name=name, served=number in served) for number, name in names.items()]
    return replace(reading, value=sorted(found, key=lambda each: (not each.served, each.name.lower())))


async def find_repository(service: Service, viewer: Viewer, wanted: str) -> Listed:
    """The repository with this id or OWNER/NAME. One that the viewer may not see is refused as if it did not exist."""
    for max_age in (LIVE_SECONDS, FRESH_SECONDS):  # An old list does, if it has the repository.
        reading = await listed_for(service, viewer, max_age)
        for each in reading.value or ():
            if wanted.lower() in (str(each.id), each.name.lower()):
                return each
        if reading.trouble:
            raise Refusal(503, reading.trouble)
    raise Refusal(404, "There is no such repository among those that you can see.")


async def client_for(service: Service, listed: Listed) -> Repository:
    """Raises `NoAccess` if the App has lost it, or its name is now another repository's."""
    ref = await service.github.named(listed.name)
    if ref is None or ref.id != listed.id:
        raise NoAccess(f"AutoDev does not serve {listed.name} now. It was renamed, or the App was taken off it.")
    return service.github.repository(ref)


async def list_repositories(request: ApiRequest[Fields]) -> RepositoryList:
    """The repositories that the caller may see, with a task or without."""
    reading = await listed_for(request.service, request.viewer)
    return RepositoryList(repositories=reading.value or [], github=reading.trouble or None)


ENDPOINT = Endpoint("GET", "/api/repositories", list_repositories, RepositoryList)
