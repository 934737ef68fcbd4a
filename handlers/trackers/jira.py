"""Jira Cloud: its administrators' webhooks, and version 3 of its REST API."""

import base64
import hashlib
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AliasPath, BaseModel, BeforeValidator, Field

from autodev.app import Event, Request
from autodev.app.errors import Refused
from autodev.app.github import text
from autodev.app.outbound import Api
from autodev.app.tasks.task import Json
from autodev.handlers.trackers import base
from autodev.handlers.trackers.base import Standing, Ticket
from autodev.handlers.trackers.markup import Block, Span
from autodev.handlers.trackers.settings import TrackerSettings

# Jira's retries keep the event's own time, and go on for over an hour.
FRESH_SECONDS = 3 * 3600
MOST_SEARCHED = 1000
PROPERTY = "autodev"
# Without it, a service desk shows the comment to the customer.
INTERNAL = {"key": "sd.public.comment", "value": {"internal": True}}


def _flat(node: object) -> object:
    """Webhooks carry wiki markup, as a string. Should one carry a document, its text is taken."""
    if not isinstance(node, dict):
        return node or ""
    parts = node.get("content")
    inner = "".join(str(_flat(part)) for part in parts) if isinstance(parts, list) else str(node.get("text", ""))
    if node.get("type") in ("blockquote", "codeBlock"):
        return f"{{quote}}\n{inner}\n{{quote}}\n" if node["type"] == "blockquote" else f"{{code}}\n{inner}\n{{code}}\n"
    return inner + "\n" * (node.get("type") in ("paragraph", "heading", "hardBreak"))


Id = Annotated[str, Field(pattern=r"^[0-9]{1,20}$", coerce_numbers_to_str=True)]
Text = Annotated[str, BeforeValidator(_flat)]


class _Fields(BaseModel):
    summary: str = ""
    description: Text = ""
    labels: list[str] | None = None
    author: str | None = Field(None, validation_alias=AliasPath("creator", "accountId"))
    project: str | None = Field(None, validation_alias=AliasPath("project", "key"))


class _Issue(BaseModel):
    id: Id
    key: str = Field(pattern=r"^[A-Za-z0-9_]+-[0-9]+$")
    fields: _Fields


class _Change(BaseModel):
    field: str
    before: str | None = Field(None, alias="fromString")
    after: str | None = Field(None, alias="toString")


class _Comment(BaseModel):
    id: Id
    body: Text
    author: str | None = Field(None, validation_alias=AliasPath("author", "accountId"))


class _Webhook(BaseModel):
    event: str = Field(alias="webhookEvent")
    sent: int = Field(alias="timestamp", strict=True, lt=2**63, ge=0)
    actor: str | None = Field(None, validation_alias=AliasPath("user", "accountId"))
    changes: list[_Change] = Field([], validation_alias=AliasPath("changelog", "items"))


class Jira:
    name = "jira"

    def __init__(self, settings: TrackerSettings) -> None:
        settings.require(self.name, "url", "email", "api_token", "repos")
        assert settings.jira_url
        assert settings.jira_api_token
        credentials = base64.b64encode(f"{settings.jira_email}:{settings.jira_api_token.get_secret_value()}".encode())
        self._site = settings.jira_url.rstrip("/")
        self._api = Api("Jira", f"{self._site}/rest/api/3", {"Authorization": f"Basic {credentials.decode()}"})
        self._label = settings.tracker_label.casefold()
        self.repositories, self.logins = settings.jira_repos, settings.jira_users

    def receive(self, request: Request, now: float) -> list[Event]:
        method, _, signature = request.headers.get("X-Hub-Signature", "").partition("=")
        request.verify(signature if method == "sha256" else None)
        hook = _Webhook.model_validate(body := request.json())
        base.require_fresh(hook.sent, now, FRESH_SECONDS)
        if hook.event not in ("comment_created", "jira:issue_created", "jira:issue_updated", "jira:issue_deleted"):
            return []
        issue = _Issue.model_validate(body["issue"])
        if hook.event == "comment_created":
            said = _Comment.model_validate(body["comment"])
            return base.commented(said.id, issue.id, said.author, said.body)
        event_id = f"{issue.id}:{hook.event.rpartition('_')[2]}:{hook.sent}"
        if self._adds_label(hook, issue):
            return base.labelled(event_id, self._ticket(issue), hook.actor)
        may_end = hook.event == "jira:issue_deleted" or any(c.field in ("labels", "status") for c in hook.changes)
        return base.changed(event_id, issue.id) if may_end else []

    def _adds_label(self, hook: _Webhook, issue: _Issue) -> bool:
        def among(labels: str | None) -> bool:
            return self._label in (labels or "").casefold().split()

        if hook.event == "jira:issue_created":
            return among(" ".join(issue.fields.labels or []))
        return any(each.field == "labels" and among(each.after) and not among(each.before) for each in hook.changes)

    def _ticket(self, issue: _Issue) -> Ticket:
        fields = issue.fields
        return Ticket(
            id=issue.id,
            key=issue.key,
            url=f"{self._site}/browse/{issue.key}",
            title=fields.summary,
            # Read as Markdown, `List<String>` in wiki markup would lose its second half.
            body=text.fenced(fields.description, "jira") if fields.description.strip() else "",
            author=fields.author,
            places=[fields.project or issue.key.rpartition("-")[0]],
        )

    async def standing(self, ticket_id: str) -> Standing | None:
        found = await self._find(f"/issue/{ticket_id}", fields="labels,status")
        if found is None:
            return None
        fields = found["fields"]
        return Standing(labels=fields.get("labels") or [], closed=fields["status"]["statusCategory"]["key"] == "done")

    async def comment_once(self, ticket_id: str, key: str, blocks: Sequence[Block]) -> None:
        path = f"/issue/{ticket_id}/comment"
        mark = {"key": PROPERTY, "value": {"id": hashlib.sha256(key.encode()).hexdigest()[:20]}}
        seen = 0
        while seen < MOST_SEARCHED:
            page = await self._find(path, expand="properties", orderBy="-created", startAt=str(seen), maxResults="100")
            if page is None or any(mark in comment.get("properties", []) for comment in page["comments"]):
                return
            seen += len(page["comments"])
            if not page["comments"] or seen >= page["total"]:
                break
        await self._api.call("POST", path, {"body": document(blocks), "properties": [mark, INTERNAL]})

    async def _find(self, path: str, **query: str) -> Any:
        try:
            return await self._api.call("GET", path, query=query)
        except Refused as refusal:
            if refusal.status != 404:
                raise
        # An expired token gets 404 too, which must not pass for every ticket having been deleted.
        await self._api.call("GET", "/myself")
        return None


def document(blocks: Sequence[Block]) -> Json:
    """Atlassian Document Format. A mention is a node of its own there, so no text can be one."""
    content = [
        {"type": "codeBlock", "content": [{"type": "text", "text": block.spans[0].text}]}
        if block.fenced
        else {"type": "paragraph", "content": [_node(span) for span in block.spans]}
        for block in blocks
    ]
    return {"version": 1, "type": "doc", "content": content}


def _node(span: Span) -> Json:
    if span.text == "\n":
        return {"type": "hardBreak"}
    marks: list[Json] = [{"type": name} for name, holds in (("code", span.code), ("strong", span.strong)) if holds]
    marks += [{"type": "link", "attrs": {"href": span.link}}] if span.link else []
    return {"type": "text", "text": span.text} | ({"marks": marks} if marks else {})
