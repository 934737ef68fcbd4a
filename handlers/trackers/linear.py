"""Linear: its webhooks, and three GraphQL operations."""

import hashlib
import re
import uuid
from collections.abc import Sequence
from typing import Any

from pydantic import AliasPath, BaseModel, Field

from autodev.app import Event, Request
from autodev.app.errors import Refused, RetryLater
from autodev.app.outbound import Api, Uncertain
from autodev.handlers.trackers import base
from autodev.handlers.trackers.base import Standing, Ticket
from autodev.handlers.trackers.markup import Block, Span
from autodev.handlers.trackers.settings import TrackerSettings

FRESH_SECONDS = 60
RATE_LIMITED_SECONDS = 600
CLOSED = ("completed", "canceled", "duplicate")
ENDING_FIELDS = {"labelIds", "stateId", "trashed", "archivedAt"}

# Filters, since asking for one by its id gives an error if there is none.
STANDING = """query Standing($id: ID!) {
  issues(filter: {id: {eq: $id}}, includeArchived: true, first: 1) {
    nodes { trashed state { type } labels(first: 250) { nodes { name } } }
  }
}"""
WRITTEN = """query Written($id: ID!) {
  comments(filter: {id: {eq: $id}}, includeArchived: true, first: 1) { nodes { id } }
}"""
WRITE = "mutation Write($input: CommentCreateInput!) { commentCreate(input: $input) { success } }"


class _Label(BaseModel):
    id: str
    name: str


class _Issue(BaseModel):
    id: uuid.UUID
    identifier: str
    url: str
    title: str
    description: str | None = None
    labels: list[_Label] = []
    author: str | None = Field(None, alias="creatorId")
    project_id: str | None = Field(None, alias="projectId")
    project: str | None = Field(None, validation_alias=AliasPath("project", "name"))
    team_id: str = Field(alias="teamId")
    team: str | None = Field(None, validation_alias=AliasPath("team", "key"))

    def ticket(self) -> Ticket:
        return Ticket(
            id=str(self.id),
            key=self.identifier,
            url=self.url,
            title=self.title,
            body=self.description or "",
            author=self.author,
            places=list(filter(None, [self.project_id, self.project, self.team_id, self.team])),
        )


class _Comment(BaseModel):
    id: uuid.UUID
    body: str
    issue_id: uuid.UUID | None = Field(None, alias="issueId")
    user_id: str | None = Field(None, alias="userId")


class _Webhook(BaseModel):
    type: str
    action: str
    sent: float = Field(alias="webhookTimestamp", strict=True)
    happened: str = Field("", alias="createdAt")
    actor: str | None = Field(None, validation_alias=AliasPath("actor", "id"))
    data: dict[str, Any] = {}
    before: dict[str, Any] | None = Field(None, alias="updatedFrom")
    labels_before: list[str] | None = Field(None, validation_alias=AliasPath("updatedFrom", "labelIds"))


class Linear:
    name = "linear"

    def __init__(self, settings: TrackerSettings) -> None:
        settings.require(self.name, "api_key", "repos")
        assert settings.linear_api_key
        key = settings.linear_api_key.get_secret_value()
        authorization = f"Bearer {key}" if key.startswith("lin_oauth_") else key
        self._api = Api("Linear", settings.linear_url, {"Authorization": authorization})
        self._label = settings.tracker_label.casefold()
        self.repositories, self.logins = settings.linear_repos, settings.linear_users

    def receive(self, request: Request, now: float) -> list[Event]:
        request.verify(request.headers.get("Linear-Signature"))
        hook = _Webhook.model_validate(request.json())
        base.require_fresh(hook.sent, now, FRESH_SECONDS)
        if (hook.type, hook.action) == ("Comment", "create"):
            said = _Comment.model_validate(hook.data)
            return base.commented(str(said.id), str(said.issue_id), said.user_id, said.body) if said.issue_id else []
        if hook.type != "Issue":
            return []
        issue, before = _Issue.model_validate(hook.data), hook.before or {}
        event_id = f"{issue.id}:{hook.action}:{hook.happened}"
        added = [label for label in issue.labels if label.id not in (hook.labels_before or [])]
        relabelled = hook.action == "create" or (hook.action == "update" and "labelIds" in before)
        if relabelled and any(label.name.casefold() == self._label for label in added):
            return base.labelled(event_id, issue.ticket(), hook.actor)
        return base.changed(event_id, str(issue.id)) if hook.action == "remove" or ENDING_FIELDS & set(before) else []

    async def standing(self, ticket_id: str) -> Standing | None:
        for issue in (await self._ask(STANDING, id=ticket_id))["issues"]["nodes"]:
            labels = [label["name"] for label in issue["labels"]["nodes"]]
            return None if issue["trashed"] else Standing(labels=labels, closed=issue["state"]["type"] in CLOSED)
        return None

    async def comment_once(self, ticket_id: str, key: str, blocks: Sequence[Block]) -> None:
        own_id = str(uuid.UUID(bytes=hashlib.sha256(f"{ticket_id}:{key}".encode()).digest()[:16], version=4))
        if (await self._ask(WRITTEN, id=own_id))["comments"]["nodes"]:
            return
        comment = {"id": own_id, "issueId": ticket_id, "body": markdown(blocks), "doNotSubscribeToIssue": True}
        if not (await self._ask(WRITE, input=comment))["commentCreate"]["success"]:
            raise Uncertain("Linear did not take the comment.")

    async def _ask(self, query: str, **variables: object) -> Any:
        try:
            answer = await self._api.call("POST", "", {"query": query, "variables": variables})
            if errors := answer.get("errors"):
                raise Refused(400, f"Linear answered: {self._api.excerpt(str(errors))}")
        except Refused as refusal:
            if re.search("rate ?limit", str(refusal), re.IGNORECASE):  # It comes as 400, not 429.
                raise RetryLater(RATE_LIMITED_SECONDS, "Linear asks for fewer requests.") from None
            raise
        return answer["data"]


def markdown(blocks: Sequence[Block]) -> str:
    """In Linear it is the bare address of a profile that mentions a person, so each is invisibly broken."""
    written = "\n\n".join(_fenced(b.spans[0].text) if b.fenced else "".join(map(_span, b.spans)) for b in blocks)
    return re.sub(r"(?i)(linear\\?\.app/\S{0,200}?/p)(?=rofiles)", "\\1\u200b", written)


def _ticks(text: str, least: int) -> str:
    return "`" * max(least, max(map(len, re.findall("`+", text)), default=0) + 1)


def _fenced(text: str) -> str:
    return f"{_ticks(text, 3)}\n{text}\n{_ticks(text, 3)}"


def _span(span: Span) -> str:
    if span.code:
        pad = " " * ("`" in span.text)
        return f"{_ticks(span.text, 1)}{pad}{span.text}{pad}{_ticks(span.text, 1)}"
    text = re.sub(r"[\\`*_\[\]<>&|~$!#+=]|^-|(?<=\d)[.)](?=\s)", r"\\\g<0>", span.text).replace("@", "@\u200b")
    text = text.replace("\n", "  \n")
    text = f"**{text}**" if span.strong and text == text.strip() else text
    return f"[{text}]({span.link})" if span.link else text
