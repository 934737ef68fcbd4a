"""A strict stand-in for Linear."""

import re
import uuid
from datetime import UTC, datetime

from aiohttp import web
from markdown_it import MarkdownIt

from .fake_tracker import FakeTracker, moment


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
