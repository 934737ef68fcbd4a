"""What the trackers' stand-ins share: people's verbs send signed webhooks, and the APIs refuse the unknown."""

import contextlib
import hmac
import itertools
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer

SECRET = "a tracker's signing secret"


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass
class Ticket:
    id: str
    key: str
    title: str
    body: str
    author: str
    project: str | None = None
    labels: list = field(default_factory=list)
    closed: bool = False
    # Those written through the API.
    comments: list = field(default_factory=list)
    # People's comments, and the changes to it, each with `by` and `at`.
    remarks: list = field(default_factory=list)
    history: list = field(default_factory=list)
    created: float = 0

    @property
    def updated(self):
        return max([self.created, *(each["at"] for each in (*self.remarks, *self.history))])


class FakeTracker:
    def __init__(self, harness):
        self.harness, self.tickets, self.numbers = harness, {}, itertools.count(10001)
        self.losing_webhooks = False
        # What the next writes are answered with, after they have taken effect.
        self.lost_answers = 0
        self.token = "a-token-for-the-tracker"
        self.problems, self.down = [], False

    @contextlib.asynccontextmanager
    async def serving(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._guarded)
        async with TestServer(app, host="127.0.0.1") as server:
            self.url = str(server.make_url("")).rstrip("/")
            yield self
        assert self.problems == []

    async def _guarded(self, request):
        if self.down:
            return web.Response(status=503)
        try:
            return await self.answer(request)
        except (AssertionError, LookupError, ValueError) as problem:
            self.problems.append(repr(problem))
            return web.json_response({"errors": [{"message": repr(problem)}]}, status=400)

    def written(self, answer, status=200):
        self.lost_answers, lost = max(self.lost_answers - 1, 0), self.lost_answers
        return web.Response(status=502) if lost else web.json_response(answer, status=status)

    def now_ms(self):
        return int(self.harness.clock.now() * 1000)

    async def post(self, body, headers):
        url = f"{self.harness.server.url}/webhooks/{self.name}"
        async with aiohttp.request("POST", url, data=body, headers=headers) as response:
            return response.status

    def signed(self, payload, secret=SECRET):
        body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        return body, self.headers(hmac.new(secret.encode(), body, "sha256").hexdigest())

    async def send(self, payload):
        if not self.losing_webhooks:
            assert await self.post(*self.signed(payload)) == 200
            await self.harness.settle()

    def ticket(self, title="Fix the greeting", body="It says helo.", *, team="ENG", author=None, **more):
        number = next(self.numbers)
        ticket = Ticket(self.new_id(number), f"{team}-{number - 10000}", title, body, author or self.maintainer, **more)
        self.tickets[ticket.id], ticket.created = ticket, self.harness.clock.now()
        return ticket

    def labelling(self, ticket, *labels, by=None):
        """Set the labels, and give the webhook that says so."""
        before, ticket.labels = ticket.labels, list(labels)
        self._record(ticket, by, before=before, after=ticket.labels)
        return self.relabelled(ticket, before, by or self.maintainer)

    def _record(self, ticket, by, **change):
        ticket.history.append({"by": by or self.maintainer, "at": self.harness.clock.now(), **change})

    def edit(self, ticket, body, by=None):
        ticket.body = body
        self._record(ticket, by, body=body)

    def _remark(self, ticket, text, by):
        said = {"id": self.new_id(next(self.numbers)), "body": text, "by": by, "at": self.harness.clock.now()}
        ticket.remarks.append(said | {"edited": None})
        return said["id"]

    async def label(self, ticket, *labels, by=None):
        await self.send(self.labelling(ticket, *labels, by=by))
        return ticket

    async def close(self, ticket):
        ticket.closed = True
        await self.send(self.closing(ticket))

    async def delete(self, ticket):
        await self.send(self.deleting(self.tickets.pop(ticket.id)))

    async def comment(self, ticket, text, by=None):
        """Returns what is said in answer."""
        before = len(ticket.comments)
        await self.send(self.commenting(ticket, text, by or self.maintainer))
        return "\n".join(self.said(ticket)[before:])

    def _settings(self, **own):
        shared = {
            "WEBHOOK_SECRET": SECRET,
            "REPOS": "eng=acme/project, Billing = acme/billing",
            "USERS": f"{self.maintainer}=maintainer,{self.reader}=reader",
        }
        return {f"AUTODEV_{self.name.upper()}_{name}": value for name, value in (shared | own).items()}
