"""One request for a page, and the answers that it can get."""

import contextlib
import functools
import hashlib
import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import jinja2
from aiohttp import web

from autodev.app.core.scope import Scope, Viewer
from autodev.app.core.task import Task
from autodev.app.framework import endpoints
from autodev.app.framework.endpoints import Outage, Refusal
from autodev.app.framework.page import Tone
from autodev.app.framework.service import Service
from autodev.app.runtime.node import Node
from autodev.app.store import activity
from autodev.app.store.kill_switch import EVERYTHING, Hold
from autodev.app.web.dashboard import diffs, formatting
from autodev.app.web.sessions import Cookies

FOLDER = Path(__file__).parent
NOTICE = "autodev-notice"
# The fields that the site adds to a form, and that no operation takes. `fixed` names those that nobody typed.
PLUMBING = ("csrf", "key", "back", "fixed")


@functools.cache
def assets() -> dict[str, tuple[bytes, str]]:
    """Each static file's content and version."""
    contents = {file.name: file.read_bytes() for file in (FOLDER / "static").glob("*.*")}
    return {name: (content, hashlib.sha256(content).hexdigest()[:10]) for name, content in contents.items()}


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER / "templates"),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in ("duration", "moment", "plural", "usd", "compact", "prose", "shortened"):
        environment.filters[name] = getattr(formatting, name)
    environment.filters["files_of"] = diffs.files_of
    environment.filters["segment"] = lambda name: quote(name, safe="")
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.globals |= {"STATES": formatting.STATES, "JOBS": formatting.JOBS, "ENDINGS": formatting.ENDINGS}
    environment.globals["asset"] = lambda name: f"/static/{name}?v={assets()[name][1]}"
    environment.globals["nonce"] = secrets.token_hex
    return environment


def missing(what: str) -> Refusal:
    """The 404 for a thing that does not exist or is somebody else's."""
    return Refusal(404, f"There is no such {what} among those that you can see.")


@dataclass
class PageContext:
    node: Node
    request: web.Request
    # None until the person has signed in.
    signed_in: Viewer | None = None
    form: Mapping[str, str] = field(default_factory=dict)
    file: Path | None = None
    holds: Sequence[Hold] = ()

    @property
    def viewer(self) -> Viewer:
        assert self.signed_in
        return self.signed_in

    @property
    def cookies(self) -> Cookies:
        return Cookies(self.node, self.request)

    @property
    def typed(self) -> dict[str, str]:
        """The fields of the form that a person would not want to fill in again."""
        untyped = (*PLUMBING, *self.form.get("fixed", "").split())
        return {name: value for name, value in self.form.items() if name not in untyped}

    def query(self, name: str) -> str:
        return self.request.query.get(name, "").replace("\0", "").strip()

    @property
    def before(self) -> float | None:
        with contextlib.suppress(ValueError):
            if math.isfinite(at := float(self.query("before") or 0)):
                return at or None
        raise Refusal(400, "`before` must be a time in seconds.")

    async def repositories(self) -> Mapping[int, str]:
        return self.viewer.names if self.viewer.login else await self.node.database.read(activity.repositories)

    def narrowed(self, repositories: Mapping[int, str]) -> Scope:
        """The viewer's scope, narrowed to the repository that the query names, if it names one."""
        if not (wanted := self.query("repository").lower()):
            return self.viewer.scope
        return Scope([number for number, name in repositories.items() if name.lower() == wanted])

    def is_held(self, task: Task) -> bool:
        """Whether a task would be at work, were it not for a pause."""
        covering = (EVERYTHING, task.subject.repository.id if task.subject.repository else None)
        return task.state in activity.WORKING and any(hold.repository_id in covering for hold in self.holds)

    def state_of(self, task: Task) -> tuple[str, Tone]:
        return formatting.HELD if self.is_held(task) else formatting.STATES[task.state]

    def render(self, template: str, status: int = 200, **values: Any) -> web.Response:
        notice = self.cookies.get(NOTICE) if "X-Live" not in self.request.headers else ""
        values |= {"viewer": self.signed_in, "url": self.request.rel_url, "now": self.node.clock.now()}
        values |= {"github": self.node.github.hosts.web, "notice": unquote(notice).partition(":")[::2]}
        values |= {"holds": self.holds, "state_of": self.state_of}
        values |= {"here_again": str(self.request.rel_url) if self.request.method == "GET" else "/"}
        page = _templates().get_template(template).render(values).encode(errors="replace")
        response = web.Response(body=page, status=status, content_type="text/html", charset="utf-8")
        if notice:
            self.cookies.put(response, NOTICE, "", 0)
        return response

    def problem(self, status: int, message: str) -> web.Response:
        return self.render("problem.html", status, code=status, title=HTTPStatus(status).phrase, message=message)

    def redirect(self, where: str, notice: str = "", tone: str = "good") -> web.Response:
        response = web.Response(status=303, headers={"Location": where})
        # Even without words, it tells the next page that the form was accepted, and its draft can go.
        if notice or (self.signed_in and self.form):
            self.cookies.put(response, NOTICE, quote(f"{tone}:{notice[:300]}", safe="", errors="replace"), 60)
        return response

    async def call(self, operation: str, **target: Any) -> Any:
        """Carry out one of the API's operations with the form's fields."""
        fields = {name: value for name, value in self.form.items() if name not in PLUMBING}
        service, key = Service(self.node), self.form.get("key")
        return await endpoints.call(service, self.viewer, operation, fields, key=key, for_form=True, **target)

    async def act(self, operation: str, target: str, *, back: str) -> web.Response:
        """Carry out a form, and go back. A refusal that has words to give back is left to `unsent`."""
        try:
            return self.redirect(back, (await self.call(operation, id=target))["message"])
        except Refusal as refusal:
            if refusal.status == 404 or isinstance(refusal, Outage) or self.typed:
                raise
            return self.redirect(back, str(refusal), "bad")
