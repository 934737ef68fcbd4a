"""A strict stand-in for Jira."""

import base64
import json
import re
import uuid

from aiohttp import web

from .fake_tracker import FakeTracker, moment


def jira_moment(seconds):
    """In the account's time zone, with no colon in the offset."""
    return moment(seconds + 3600).replace("Z", "+0100")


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
