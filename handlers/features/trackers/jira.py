"""Jira Cloud: its administrators' webhooks, and its REST API: version 3 to write documents, 2 to read wiki markup."""

import base64
import hashlib
import json
import math
from collections.abc import AsyncIterator, Sequence
from typing import Annotated, Any

from pydantic import AliasPath, AwareDatetime, BaseModel, BeforeValidator, Field, SecretStr

from autodev.app import Event, Request, Settings
from autodev.app.core.errors import Refused
from autodev.app.core.settings import HttpUrl
from autodev.app.core.task import Json
from autodev.app.framework.outbound import Api, Session
from autodev.app.framework.webhooks import require_fresh
from autodev.handlers.features.trackers import interface
from autodev.handlers.features.trackers.interface import LabelAdded, Ticket, TicketCommand, TicketState, Tracker
from autodev.handlers.views.spans import Block, Span

# Jira's retries keep the event's own time, and go on for over an hour.
FRESH_SECONDS = 3 * 3600
# A change to one of these changes the request, or the repository that it is for.
REQUEST = ("summary", "description", "project")
PROPERTY = "autodev"
MARKS = {"inline_code": "code", "bold": "strong"}
# Without it, a service desk shows the comment to the customer.
INTERNAL = {"key": "sd.public.comment", "value": {"internal": True}}
WRONG_TOKEN = (
    "Jira does not accept AUTODEV_JIRA_EMAIL and AUTODEV_JIRA_API_TOKEN. The token may have expired. One with scopes "
    "needs read:jira-work, write:jira-work, read:jira-user, and "
    "AUTODEV_JIRA_API_URL=https://api.atlassian.com/ex/jira/CLOUD_ID."
)


def _flat(node: object) -> object:
    """Return a field's text. Webhooks carry wiki markup as a string, but one might carry a document."""
    if not isinstance(node, dict):
        return node or ""
    if not (parts := node.get("content")) and isinstance(attributes := node.get("attrs"), dict):
        return attributes.get("text") or attributes.get("url", "")  # A mention, an emoji or a link's card.
    inner = "".join(str(_flat(part)) for part in parts) if isinstance(parts, list) else str(node.get("text", ""))
    if node.get("type") in ("blockquote", "codeBlock"):
        return f"{{quote}}\n{inner}\n{{quote}}\n" if node["type"] == "blockquote" else f"{{code}}\n{inner}\n{{code}}\n"
    return inner + "\n" * (node.get("type") in ("paragraph", "heading", "hardBreak"))


Id = Annotated[str, Field(pattern=r"^[0-9]{1,20}$", coerce_numbers_to_str=True)]
Text = Annotated[str, BeforeValidator(_flat)]


class _Fields(BaseModel):
    summary: str = ""
    description: Text = ""
    labels: Annotated[list[str], BeforeValidator(lambda labels: labels or [])] = []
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


class _Times(BaseModel):
    created: AwareDatetime
    updated: AwareDatetime


class _Written(_Comment, _Times):
    pass


class _Entry(BaseModel):
    """An entry of an issue's history."""

    created: AwareDatetime
    actor: str | None = Field(None, validation_alias=AliasPath("author", "accountId"))
    items: list[_Change]


class _Webhook(BaseModel):
    event: str = Field(alias="webhookEvent")
    sent: int = Field(alias="timestamp", strict=True, lt=2**63, ge=0)
    actor: str | None = Field(None, validation_alias=AliasPath("user", "accountId"))
    changes: list[_Change] = Field([], validation_alias=AliasPath("changelog", "items"))


class JiraSettings(Settings):
    jira_webhook_secret: SecretStr | None = Field(None, description="The secret of Jira's webhook. It turns Jira on.")
    jira_url: HttpUrl | None = Field(None, description="The site, such as `https://acme.atlassian.net`.")
    jira_api_url: HttpUrl | None = Field(
        None,
        description="For a token with scopes: `https://api.atlassian.com/ex/jira/CLOUD_ID`. Your site's "
        "`/_edge/tenant_info` gives the id.",
    )
    jira_email: str | None = Field(None, description="The e-mail address of the account that AutoDev uses.")
    jira_api_token: SecretStr | None = Field(None, description="That account's API token.")
    jira_repos: interface.Repositories = Field({}, description="Pairs of `PROJECT_KEY=OWNER/NAME`.")
    jira_users: interface.Logins = Field({}, description=interface.USERS)


class Jira(Tracker):
    name = "jira"
    settings = JiraSettings
    required = ("jira_url", "jira_email", "jira_api_token", "jira_repos")

    def __init__(self, settings: JiraSettings, label: str, http: Session) -> None:
        super().__init__(settings, label, http)
        assert settings.jira_url and settings.jira_api_token
        credentials = base64.b64encode(f"{settings.jira_email}:{settings.jira_api_token.get_secret_value()}".encode())
        self._site = settings.jira_url.rstrip("/")
        root = (settings.jira_api_url or self._site).rstrip("/")
        self._api = Api(http, "Jira", f"{root}/rest/api", {"Authorization": f"Basic {credentials.decode()}"})

    def receive(self, request: Request, now: float) -> list[Event]:
        method, _, signature = request.headers.get("X-Hub-Signature", "").partition("=")
        request.verify(signature if method == "sha256" else None)
        hook = _Webhook.model_validate(body := request.json())
        require_fresh(hook.sent / 1000, now, FRESH_SECONDS)
        if hook.event not in ("comment_created", "jira:issue_created", "jira:issue_updated", "jira:issue_deleted"):
            return []
        issue = _Issue.model_validate(body["issue"])
        if hook.event == "comment_created":
            said = _Comment.model_validate(body["comment"])
            return interface.command_events(said.id, issue.id, said.author, said.body)
        event_id = f"{issue.id}:{hook.event.rpartition('_')[2]}:{hook.sent}"
        created = hook.event == "jira:issue_created"
        if self.has_label(issue.fields.labels) if created else self._adds_label(hook.changes):
            return [LabelAdded(ticket=self._ticket(issue), actor=hook.actor, at=hook.sent / 1000).event(event_id)]
        may_end = hook.event == "jira:issue_deleted" or any(c.field in ("labels", "status") for c in hook.changes)
        return interface.change_events(event_id, issue.id) if may_end else []

    def _adds_label(self, changes: Sequence[_Change]) -> bool:
        return any(
            self.has_label((each.after or "").split()) and not self.has_label((each.before or "").split())
            for each in changes
            if each.field == "labels"
        )

    def _ticket(self, issue: _Issue) -> Ticket:
        fields = issue.fields
        return Ticket(
            id=issue.id,
            key=issue.key,
            url=f"{self._site}/browse/{issue.key}",
            title=fields.summary,
            body=fields.description,
            author=fields.author,
            places=[fields.project or issue.key.rpartition("-")[0]],
        )

    async def fetch_state(self, ticket_id: str) -> TicketState | None:
        found = await self._unless_gone("GET", f"/3/issue/{ticket_id}", fields="labels,status")
        if found is None:
            return None
        fields = found["fields"]
        closed = fields["status"]["statusCategory"]["key"] == "done"
        return TicketState(labels=fields.get("labels") or [], closed=closed)

    async def recent(self, since: float, now: float) -> list[LabelAdded | TicketCommand]:
        await self._check_token()  # A search with a bad one finds nothing, and does not say why.
        # In minutes ago, since a date would be read in the account's time zone.
        jql = f"updated >= -{math.ceil((now - since) / 60) + 1}m AND "
        jql += f'(labels = {json.dumps(self.label, ensure_ascii=False)} OR comment ~ "autodev") ORDER BY created'
        query = {"jql": jql, "fields": "summary,description,labels,creator,project,created,updated"}
        found: list[LabelAdded | TicketCommand] = []
        while True:
            page = await self._api.call("GET", "/2/search/jql", query=query)
            for node in page["issues"]:
                issue = _Issue.model_validate(node)
                if self.has_label(issue.fields.labels):
                    found.append(await self._labelling(issue, _Times.model_validate(node["fields"])))
                found += await self._commands(issue.id, since)
            if not page.get("nextPageToken"):
                return found
            query["nextPageToken"] = page["nextPageToken"]

    async def _labelling(self, issue: _Issue, times: _Times) -> LabelAdded:
        """Find who last added the label. With no entry in the history, the ticket was created with it."""
        history = [_Entry.model_validate(each) async for each in self._each(f"/2/issue/{issue.id}/changelog", "values")]
        last = max((each for each in history if self._adds_label(each.items)), key=lambda e: e.created, default=None)
        actor, at = (last.actor, last.created) if last else (issue.fields.author, times.created)
        others = [change for each in history if each.created >= at and each.actor != actor for change in each.items]
        return LabelAdded(
            ticket=self._ticket(issue),
            actor=actor,
            at=at.timestamp(),
            read_at=times.updated.timestamp(),
            edited=any(change.field in REQUEST for change in others),
        )

    async def _commands(self, ticket_id: str, since: float) -> list[TicketCommand]:
        found: list[TicketCommand] = []
        async for each in self._each(f"/2/issue/{ticket_id}/comment", "comments", orderBy="-created"):
            said = _Written.model_validate(each)
            if (at := said.created.timestamp()) < since:
                break
            found += interface.parse_commands(
                said.id, ticket_id, said.author, said.body, at, edited=said.updated > said.created
            )
        return found

    async def comment_once(self, ticket_id: str, key: str, blocks: Sequence[Block]) -> None:
        path = f"/3/issue/{ticket_id}/comment"
        mark = {"key": PROPERTY, "value": {"id": hashlib.sha256(key.encode()).hexdigest()[:20]}}
        async for comment in self._each(path, "comments", expand="properties", orderBy="-created"):
            if mark in comment.get("properties", []):
                return
        await self._unless_gone("POST", path, {"body": document(blocks), "properties": [mark, INTERNAL]})

    async def _each(self, path: str, name: str, **query: str) -> AsyncIterator[Json]:
        seen = 0
        while page := await self._unless_gone("GET", path, startAt=str(seen), maxResults="100", **query):
            for each in page[name]:
                yield each
            seen += len(page[name])
            if not page[name] or seen >= page["total"]:
                return

    async def _unless_gone(self, method: str, path: str, body: Json | None = None, /, **query: str) -> Any:
        try:
            return await self._api.call(method, path, body, query=query)
        except Refused as refusal:
            if refusal.status != 404:
                raise
        await self._check_token()  # An expired one gets 404 too, which must not pass for every ticket being deleted.
        return None

    async def _check_token(self) -> None:
        try:
            await self._api.call("GET", "/3/myself")
        except Refused as refusal:
            raise Refused(refusal.status, f"{WRONG_TOKEN} {refusal}") from None


def document(blocks: Sequence[Block]) -> Json:
    """Write blocks in Atlassian Document Format. A mention is a node of its own there, so no text can be one."""
    content = [
        {"type": "codeBlock", "content": [{"type": "text", "text": block.spans[0].text}]}
        if block.is_code
        else {"type": "paragraph", "content": [_node(span) for span in block.spans]}
        for block in blocks
    ]
    return {"version": 1, "type": "doc", "content": content}


def _node(span: Span) -> Json:
    if span.text == "\n":
        return {"type": "hardBreak"}
    marks: list[Json] = [{"type": MARKS[span.style]}] if span.style in MARKS else []
    marks += [{"type": "link", "attrs": {"href": span.url}}] if span.url else []
    return {"type": "text", "text": span.text} | ({"marks": marks} if marks else {})
