"""One saved payload, given to plugins in a service that is thrown away afterwards."""

import copy
import json
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from autodev.app.core.clock import Clock
from autodev.app.core.delivery import Delivery, Rejected
from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings
from autodev.app.core.task import Json
from autodev.app.framework import commands, webhooks
from autodev.app.framework.router import Poll, Router, Schedule
from autodev.app.framework.settings import DeclaredSettings
from autodev.app.github.app import open_app
from autodev.app.service import open_service
from autodev.app.sources import github
from autodev.app.store import jobs, schema
from autodev.app.testing.github import Exchange, FakeGitHub, Repository
from autodev.app.testing.harness import environment
from autodev.app.testing.model import ScriptedModel
from autodev.app.testing.model_script import say

_MARKER = re.compile(r"<!-- autodev:\w+ -->\n")


@dataclass
class Report:
    # Each handler that was called, with the error that stopped it.
    handlers: list[Json]
    writes: list[Json] = field(default_factory=list)


def read_event(name: str, content: bytes) -> Delivery:
    """`name` is `issues`, `issues.opened` or `SOURCE:NAME`."""
    source, colon, rest = name.partition(":")
    kind, _, action = name.partition(".")
    try:
        payload = github.json_object(content)
        if colon:
            return webhooks.to_store(source, webhooks.Event(uuid.uuid4().hex, rest, payload))
        if action and payload.setdefault("action", action) != action:
            raise SetupError(f"The payload's action is {payload['action']!r}, not {action!r}.")
        return github.parse(uuid.uuid4().hex, kind, json.dumps(payload).encode())
    except (Rejected, ValueError) as error:
        raise SetupError(f"That is no {name} event. {error}") from None


async def perform(event: Delivery, routers: Mapping[str, Router], environ: Mapping[str, str], folder: Path) -> Report:
    """Each handler gets one attempt. No schedule or poll runs."""
    environ = {**environ, "AUTODEV_DATA_DIR": str(folder), "AUTODEV_DATABASE_URL": "", "AUTODEV_JOB_ATTEMPTS": "1"}
    quiet = {name: _handlers_only(router) for name, router in routers.items()} | {"commands": commands.router}
    async with (
        open_app(ServiceSettings.load(environ), clock := Clock()) as app,
        open_service(environ, quiet, clock=clock, github=app) as service,
    ):
        if event.repository and not await app.allows(event.repository.name):
            raise SetupError(f"{event.repository.name} is not in AUTODEV_ALLOWED_REPOS.")
        await service.receive(event)
        await service.dispatcher.drained()
        ran = await service.database.read(jobs.describe, schema.jobs.c.kind == jobs.JobKind.HANDLE)
    shown = [job for job in ran if job["error"] or not job["name"].startswith("commands:")]
    return Report([{"name": job["name"], "error": job["error"], "ignored": job["ignored"]} for job in shown])


def _handlers_only(router: Router) -> Router:
    quiet = copy.copy(router)
    quiet._supplies = [part for part in router._supplies if not isinstance(part, Schedule | Poll)]
    return quiet


async def rehearse(event: Delivery, routers: Mapping[str, Router], environ: Mapping[str, str], folder: Path) -> Report:
    """As `perform`, with stand-ins for GitHub and the model. Of the environment, only the plugins' settings pass."""
    kinds = [declared.kind for router in routers.values() for declared in router.supplied(DeclaredSettings)]
    theirs = {"AUTODEV_TIME_ZONE", *(each.alias for kind in kinds for each in kind.model_fields.values())}
    async with FakeGitHub(folder / "github") as stand_in, ScriptedModel() as model:
        model.script("", say("(The model's answer.)"), repeat=True)
        settings = {name: value for name, value in environ.items() if name in theirs}
        settings |= environment(stand_in, model, folder) | {"AUTODEV_ALLOWED_REPOS": "*/*"}
        report = await perform(_staged(event, stand_in), routers, settings, folder / "data")
        return replace(report, writes=[_described(exchange) for exchange in stand_in.writes])


def _staged(event: Delivery, stand_in: FakeGitHub) -> Delivery:
    """Give the stand-in the payload's repository and issue, and any repository that a plugin asks for by name."""

    async def on_demand(exchange: Exchange) -> None:
        if found := re.fullmatch(r"/repos/([^/]+/[^/]+)/installation", exchange.path):
            _repository(stand_in, found[1])

    stand_in.before.append(on_demand)
    if event.repository is None:
        return event
    repo = _repository(stand_in, event.repository.name)
    assert repo.installation
    if event.sender:
        repo.set_role(event.sender, "admin")
    if event.number:
        _open(repo, event.number, event.payload)
    ids = {"repository": event.payload["repository"] | {"id": repo.id}, "installation": {"id": repo.installation.id}}
    return replace(event, payload=event.payload | ids, body=json.dumps(event.payload | ids).encode())


def _repository(stand_in: FakeGitHub, full_name: str) -> Repository:
    owner, _, name = full_name.partition("/")
    files = {file.as_posix(): file.read_bytes() for file in Path(".github").glob("*.y*ml")}
    known = (repo for repo in stand_in.repositories if repo.full_name == full_name)
    return next(known, None) or stand_in.create_repository(name, files or None, owner=owner)


def _open(repo: Repository, number: int, payload: Json) -> None:
    given = payload.get("issue") or payload["pull_request"]
    title, body = str(given.get("title") or "Untitled"), str(given.get("body") or "")
    if "pull_request" in payload or "pull_request" in given:
        repo.push("change", {"change.txt": "A change.\n"}, "Change a file")
        repo.open_pull("change", title, body)
    else:
        repo.open_issue(title, body)
    repo.numbered[number] = repo.numbered.pop(1)
    repo.numbered[number].number = number


def _described(exchange: Exchange) -> Json:
    body = exchange.body
    if isinstance(body, dict) and isinstance(body.get("body"), str):
        body = body | {"body": _MARKER.sub("", body["body"])}
    return {"method": exchange.method, "path": exchange.path, "body": body}
