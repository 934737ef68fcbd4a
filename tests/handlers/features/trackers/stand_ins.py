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


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def jira_moment(seconds):
    """In the account's time zone, with no colon in the offset."""
    return moment(seconds + 3600).replace("Z", "+0100")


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
            "Comment",
            "create",
            {"id": self._remark(ticket, text, by), "body": text, "issueId": ticket.id, "userId": by},
            by,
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
        if "$after" in query:
            assert "pageInfo { hasNextPage endCursor }" in query and "after: $after" in query
            return web.json_response({"data": self._listing(query, given)})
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

    def _listing(self, query, given):
        def page(nodes):
            """Newest first, and short, with only the fields that were asked for."""
            start, asked = int(given["after"] or 0), set(re.findall(r"\w+", query))
            shown = [{k: v for k, v in node.items() if k in asked} for node in nodes[::-1][start : start + 2]]
            return {"nodes": shown, "pageInfo": {"hasNextPage": start + 2 < len(nodes), "endCursor": str(start + 2)}}

        if "issue(id: $id)" in query:
            return {"issue": {"history": page([self._change(each) for each in self.tickets[given["id"]].history])}}
        since, tickets = datetime.fromisoformat(given["since"]).timestamp(), self.tickets.values()
        if "comments(filter: {createdAt: {gte: $since}" in query:
            said = [
                {"id": each["id"], "body": each["body"], "issueId": ticket.id, "user": {"id": each["by"]}}
                | {"createdAt": moment(each["at"]), "editedAt": each["edited"] and moment(each["edited"])}
                for ticket in tickets
                for each in ticket.remarks
                if each["at"] >= since and "/autodev" in each["body"].lower()
            ]
            return {"comments": page(said)}
        assert "issues(filter: {updatedAt: {gte: $since}" in query
        issues = [
            self._issue(ticket)
            | {"createdAt": moment(ticket.created), "updatedAt": moment(ticket.updated)}
            | {"creator": {"id": ticket.author}, "labels": {"nodes": labels}}
            for ticket in tickets
            if ticket.updated >= since
            if (labels := [each for each in self._issue(ticket)["labels"] if each["name"].lower() == given["label"]])
        ]
        return {"issues": page(issues)}

    def _change(self, change):
        added = [f"id-{name}" for name in change.get("after", []) if name not in change["before"]]
        times = {"createdAt": moment(change["at"]), "updatedAt": moment(change["at"])}
        return times | {"actorId": change["by"], "addedLabelIds": added or None, "updatedDescription": "body" in change}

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
    # A token with scopes works only at the gateway.
    GATEWAY, scoped = "/ex/jira/a-cloud-id", False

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
        comment = {"id": self._remark(ticket, text, by), "body": text, "author": {"accountId": by}}
        return self._hook("comment_created", ticket, None, comment=comment)

    def said(self, ticket):
        return [read_document(comment["body"]) for comment in ticket.comments]

    async def answer(self, request):
        known = (
            request.headers["Authorization"]
            == f"Basic {base64.b64encode(f'bot@example.com:{self.token}'.encode()).decode()}"
        )
        path = request.path.removeprefix(self.GATEWAY)
        known &= not self.scoped or path != request.path
        if path == "/rest/api/3/myself":
            return web.json_response({}, status=200 if known else 401)
        if path == "/rest/api/2/search/jql":  # A stranger is answered too, and finds nothing.
            return web.json_response(self._search(request.query) if known else {"issues": []})
        found = re.fullmatch(r"/rest/api/[23]/issue/(\d+)(/comment|/changelog)?", path)
        assert found, path
        if not (known and (ticket := self.tickets.get(found[1]))):
            return web.json_response({"errorMessages": ["No such issue, or no permission."]}, status=404)
        if path.startswith("/rest/api/2/"):
            assert request.method == "GET"
            name, listed = self._listing(ticket, found[2], request.query)
            return web.json_response({name: listed[int(request.query["startAt"]) :][: self.PAGE], "total": len(listed)})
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

    def _search(self, query):
        jql = r'updated >= -(\d+)m AND \(labels = "(.+)" OR comment ~ "autodev"\) ORDER BY created'
        asked = re.fullmatch(jql, query["jql"])
        assert asked
        issues, since = [], self.harness.clock.now() - 60 * int(asked[1])
        for ticket in self.tickets.values():
            spoken = ticket.comments or any("autodev" in each["body"].lower() for each in ticket.remarks)
            if ticket.updated >= since and (spoken or asked[2] in map(str.lower, ticket.labels)):
                issue = self._hook("", ticket, None)["issue"]
                fields = issue["fields"] | {
                    "created": jira_moment(ticket.created),
                    "updated": jira_moment(ticket.updated),
                }
                issues.append(issue | {"fields": {name: fields[name] for name in query["fields"].split(",")}})
        end = int(query.get("nextPageToken", 0)) + self.PAGE
        return {"issues": issues[end - self.PAGE : end]} | ({"nextPageToken": str(end)} if end < len(issues) else {})

    def _listing(self, ticket, what, query):
        def stamped(each):
            return {"author": {"accountId": each["by"]}, "created": jira_moment(each["at"])}

        def item(each):
            if "body" in each:
                return {"field": "description", "toString": each["body"]}
            return {"field": "labels", "fromString": " ".join(each["before"]), "toString": " ".join(each["after"])}

        if what == "/changelog":
            return "values", [stamped(each) | {"items": [item(each)]} for each in ticket.history]
        said = [
            stamped(each)
            | {"id": each["id"], "body": each["body"], "updated": jira_moment(each["edited"] or each["at"])}
            for each in ticket.remarks
        ]
        return "comments", said[:: -1 if query.get("orderBy") == "-created" else 1]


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
