"""Strict stand-ins for Linear and Jira: people's verbs send signed webhooks, and the APIs refuse the unknown."""

import base64
import contextlib
import hmac
import itertools
import json
import re
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer
from markdown_it import MarkdownIt

SECRET = "a tracker's signing secret"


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


class FakeTracker:
    def __init__(self, harness):
        self.harness, self.tickets, self.numbers = harness, {}, itertools.count(10001)
        self.losing_webhooks = False
        # What the next writes are answered with, after they have taken effect.
        self.lost_answers = 0
        self.token = "a-token-for-the-tracker"
        self.problems = []

    @contextlib.asynccontextmanager
    async def serving(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._guarded)
        async with TestServer(app, host="127.0.0.1") as server:
            self.url = str(server.make_url("")).rstrip("/")
            yield self
        assert self.problems == []

    async def _guarded(self, request):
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
        self.tickets[ticket.id] = ticket
        return ticket

    def labelling(self, ticket, *labels, by=None):
        """Set the labels, and give the webhook that says so."""
        before, ticket.labels = ticket.labels, list(labels)
        return self.relabelled(ticket, before, by or self.maintainer)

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


class FakeLinear(FakeTracker):
    name = "linear"
    maintainer, reader, stranger = (str(uuid.UUID(int=number, version=4)) for number in (1, 2, 3))
    limited = 0

    def settings(self):
        return self._settings(URL=f"{self.url}/graphql", API_KEY=self.token)

    def new_id(self, _):
        return str(uuid.uuid4())

    def headers(self, signature):
        return {"Linear-Signature": signature, "Linear-Delivery": str(uuid.uuid4())}

    def aged(self, payload):
        return payload | {"webhookTimestamp": self.now_ms() - 90_000}

    def _hook(self, kind, action, data, by, **more):
        happened = datetime.fromtimestamp(self.harness.clock.now(), UTC).isoformat()
        times = {"createdAt": happened, "webhookTimestamp": self.now_ms()}
        return {"type": kind, "action": action, "data": data, "actor": {"id": by, "type": "user"}, **times, **more}

    def _issue(self, ticket):
        return {
            "id": ticket.id,
            "identifier": ticket.key,
            "url": f"https://linear.app/acme/issue/{ticket.key}",
            "title": ticket.title,
            "description": ticket.body,
            "creatorId": ticket.author,
            "teamId": "team-id",
            "team": {"id": "team-id", "key": ticket.key.partition("-")[0]},
            "project": ticket.project and {"id": "project-id", "name": ticket.project},
            "labelIds": [f"id-{name}" for name in ticket.labels],
            "labels": [{"id": f"id-{name}", "name": name} for name in ticket.labels],
        }

    def creating(self, ticket):
        return self._hook("Issue", "create", self._issue(ticket), ticket.author)

    def relabelled(self, ticket, before, by):
        return self._hook(
            "Issue", "update", self._issue(ticket), by, updatedFrom={"labelIds": [f"id-{n}" for n in before]}
        )

    def closing(self, ticket):
        return self._hook("Issue", "update", self._issue(ticket), self.maintainer, updatedFrom={"stateId": "started"})

    def deleting(self, ticket):
        return self._hook("Issue", "remove", self._issue(ticket), self.maintainer)

    def commenting(self, ticket, text, by):
        return self._hook(
            "Comment", "create", {"id": str(uuid.uuid4()), "body": text, "issueId": ticket.id, "userId": by}, by
        )

    def said(self, ticket):
        """As a reader sees it, with a link's target after it."""
        pages = (MarkdownIt().render(comment["body"]) for comment in ticket.comments)
        linked = (re.sub(r'<a href="(.*?)">(.*?)</a>', r"\2 (\1)", page) for page in pages)
        return [re.sub("<.*?>", "", page) for page in linked]

    async def answer(self, request):
        assert (request.method, request.path) == ("POST", "/graphql")
        if request.headers["Authorization"] != self.token:
            return web.json_response({"errors": [{"message": "Authentication required"}]}, status=401)
        if self.limited:
            self.limited -= 1
            error = {"message": "Rate limit exceeded", "extensions": {"code": "RATELIMITED"}}
            return web.json_response({"errors": [error]}, status=400)
        asked = await request.json()
        query, given = asked["query"], asked["variables"]
        assert set(re.findall(r"\$(\w+):", query)) == set(given)
        if "commentCreate(input: $input)" in query:
            return self._create(given["input"])
        uuid.UUID(given["id"])
        if "comments(filter: {id: {eq: $id}}" in query:
            found = [{"id": c["id"]} for t in self.tickets.values() for c in t.comments if c["id"] == given["id"]]
            return web.json_response({"data": {"comments": {"nodes": found}}})
        assert "issues(filter: {id: {eq: $id}}" in query
        nodes = [
            {
                "trashed": None,
                "state": {"type": "completed" if ticket.closed else "started"},
                "labels": {"nodes": [{"name": name} for name in ticket.labels]},
            }
            for ticket in filter(None, [self.tickets.get(given["id"])])
        ]
        return web.json_response({"data": {"issues": {"nodes": nodes}}})

    def _create(self, comment):
        assert set(comment) <= {"id", "issueId", "body", "doNotSubscribeToIssue"}
        assert uuid.UUID(comment["id"]).version == 4
        assert not re.search(r"https://linear\.app/\S+/profiles/", comment["body"]), "it mentions somebody"
        comments = self.tickets[comment["issueId"]].comments
        assert all(other["id"] != comment["id"] for other in comments), "the id is taken"
        comments.append(comment)
        return self.written({"data": {"commentCreate": {"success": True}}})


class FakeJira(FakeTracker):
    name = "jira"
    maintainer, reader, stranger = (f"557058:{uuid.UUID(int=number)}" for number in (1, 2, 3))
    PAGE = 2

    def settings(self):
        return self._settings(URL=f"{self.url}/", EMAIL="bot@example.com", API_TOKEN=self.token)

    def new_id(self, number):
        return str(number)

    def headers(self, signature):
        return {"X-Hub-Signature": f"sha256={signature}", "X-Atlassian-Webhook-Identifier": str(next(self.numbers))}

    def aged(self, payload):
        return payload | {"timestamp": self.now_ms() - 4 * 3600_000}

    def _hook(self, event, ticket, by, *changes, **more):
        fields = {
            "summary": ticket.title,
            "description": ticket.body or None,
            "labels": ticket.labels,
            "creator": {"accountId": ticket.author},
            "project": {"key": ticket.key.partition("-")[0]},
        }
        self.harness.clock.advance(0.001)
        hook = {"timestamp": self.now_ms(), "webhookEvent": event, "changelog": {"items": list(changes)}, **more}
        return hook | {
            "issue": {"id": ticket.id, "key": ticket.key, "fields": fields},
            "user": by and {"accountId": by},
        }

    def creating(self, ticket):
        return self._hook("jira:issue_created", ticket, ticket.author)

    def relabelled(self, ticket, before, by):
        change = {"field": "labels", "fromString": " ".join(before), "toString": " ".join(ticket.labels)}
        return self._hook("jira:issue_updated", ticket, by, change)

    def closing(self, ticket):
        return self._hook("jira:issue_updated", ticket, self.maintainer, {"field": "status", "toString": "Done"})

    def deleting(self, ticket):
        return self._hook("jira:issue_deleted", ticket, self.maintainer)

    def commenting(self, ticket, text, by):
        comment = {"id": str(next(self.numbers)), "body": text, "author": {"accountId": by}}
        return self._hook("comment_created", ticket, None, comment=comment)

    def said(self, ticket):
        return [read_document(comment["body"]) for comment in ticket.comments]

    async def answer(self, request):
        known = (
            request.headers["Authorization"]
            == f"Basic {base64.b64encode(f'bot@example.com:{self.token}'.encode()).decode()}"
        )
        if request.path == "/rest/api/3/myself":
            return web.json_response({}, status=200 if known else 401)
        found = re.fullmatch(r"/rest/api/3/issue/(\d+)(/comment)?", request.path)
        assert found, request.path
        if not (known and (ticket := self.tickets.get(found[1]))):
            return web.json_response({"errorMessages": ["No such issue, or no permission."]}, status=404)
        if not found[2]:
            status = {"statusCategory": {"key": "done" if ticket.closed else "indeterminate"}}
            fields = {"labels": ticket.labels, "status": status}
            return web.json_response({"fields": {name: fields[name] for name in request.query["fields"].split(",")}})
        if request.method == "GET":
            shown = ("body", "properties") if request.query.get("expand") == "properties" else ("body",)
            ordered = ticket.comments[:: -1 if request.query.get("orderBy") == "-created" else 1]
            page = [{name: c[name] for name in shown} for c in ordered[int(request.query["startAt"]) :][: self.PAGE]]
            return web.json_response({"comments": page, "total": len(ordered)})
        comment = await request.json()
        read_document(comment["body"])
        assert {"key": "sd.public.comment", "value": {"internal": True}} in comment["properties"]
        ticket.comments.append(comment)
        return self.written({"id": str(next(self.numbers))}, 201)


def read_document(document):
    """Its text, if it keeps to the rules of Atlassian Document Format and holds no mention."""
    assert (document["type"], document["version"]) == ("doc", 1)
    assert len(json.dumps(document)) <= 32_767
    parts = []
    for block in document["content"]:
        assert block["type"] in ("paragraph", "codeBlock")
        for node in block["content"]:
            marks = {mark["type"]: mark for mark in node.get("marks", [])}
            assert (node["type"] == "text" and node["text"]) or node == {"type": "hardBreak"}
            assert not (marks and block["type"] == "codeBlock")
            assert not {"code", "strong"} <= set(marks)
            parts += [node.get("text", "\n"), f" ({marks['link']['attrs']['href']})" if "link" in marks else ""]
        parts.append("\n")
    return "".join(parts)
