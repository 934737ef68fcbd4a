"""Linear: its webhooks, and its GraphQL API."""

import hashlib
import re
import uuid
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic import AliasPath, AwareDatetime, BaseModel, Field, SecretStr

from autodev.app import Event, Request, Settings
from autodev.app.core.errors import Refused, RetryLater
from autodev.app.core.settings import HttpUrl
from autodev.app.core.task import Json
from autodev.app.framework.outbound import Api, Session, Uncertain
from autodev.app.framework.webhooks import require_fresh
from autodev.handlers.features.trackers import interface
from autodev.handlers.features.trackers.interface import LabelAdded, Ticket, TicketCommand, TicketState, Tracker
from autodev.handlers.views.spans import Block, Span

FRESH_SECONDS = 60
RATE_LIMITED_SECONDS = 600
CLOSED = ("completed", "canceled", "duplicate")
ENDING_FIELDS = {"labelIds", "stateId", "trashed", "archivedAt"}

# Filters, since asking for one by its id gives an error if there is none.
STATE = """query Standing($id: ID!) {
  issues(filter: {id: {eq: $id}}, includeArchived: true, first: 1) {
    nodes { trashed state { type } labels(first: 250) { nodes { name } } }
  }
}"""
WRITTEN = """query Written($id: ID!) {
  comments(filter: {id: {eq: $id}}, includeArchived: true, first: 1) { nodes { id } }
}"""
# Linear refuses a query that could return too much, so the pages are small.
LABELLED = """query Labelled($since: DateTimeOrDuration!, $label: String!, $after: String) {
  issues(filter: {updatedAt: {gte: $since}, labels: {some: {name: {eqIgnoreCase: $label}}}}, first: 10, after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes {
      id identifier url title description createdAt updatedAt creator { id } team { id key } project { id name }
      labels(filter: {name: {eqIgnoreCase: $label}}, first: 5) { nodes { id name } }
    }
  }
}"""
HISTORY = """query History($id: String!, $after: String) {
  issue(id: $id) {
    history(first: 50, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes {
        createdAt updatedAt actorId addedLabelIds toTitle toTeamId toProjectId
        updatedDescription descriptionUpdatedBy { id }
      }
    }
  }
}"""
COMMANDS = """query Commands($since: DateTimeOrDuration!, $after: String) {
  comments(filter: {createdAt: {gte: $since}, body: {containsIgnoreCase: "/autodev"}}, first: 100, after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes { id body issueId createdAt editedAt user { id } }
  }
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


class _Change(BaseModel):
    """An entry of an issue's history: what one person did within a short time."""

    began: AwareDatetime = Field(alias="createdAt")
    ended: AwareDatetime = Field(alias="updatedAt")
    actor: str | None = Field(None, alias="actorId")
    added: list[str] | None = Field(None, alias="addedLabelIds")
    title: str | None = Field(None, alias="toTitle")
    team: str | None = Field(None, alias="toTeamId")
    project: str | None = Field(None, alias="toProjectId")
    described: bool | None = Field(None, alias="updatedDescription")
    described_by: list[dict[str, str]] | None = Field(None, alias="descriptionUpdatedBy")

    @property
    def editors(self) -> set[str | None]:
        """Those who changed the text, or the repository that it is for."""
        writers: set[str | None] = {each["id"] for each in self.described_by or []}
        own = self.title or self.team or self.project or (self.described and not writers)
        return writers | {self.actor} if own else writers


class _Webhook(BaseModel):
    type: str
    action: str
    sent: float = Field(alias="webhookTimestamp", strict=True)
    happened: str = Field("", alias="createdAt")
    actor: str | None = Field(None, validation_alias=AliasPath("actor", "id"))
    data: dict[str, Any] = {}
    before: dict[str, Any] | None = Field(None, alias="updatedFrom")
    labels_before: list[str] | None = Field(None, validation_alias=AliasPath("updatedFrom", "labelIds"))


class LinearSettings(Settings):
    linear_webhook_secret: SecretStr | None = Field(
        None, description="The signing secret of Linear's webhook. It turns Linear on."
    )
    linear_api_key: SecretStr | None = Field(
        None, description="An API key, or an OAuth token that begins `lin_oauth_`, which is not renewed."
    )
    linear_url: HttpUrl = Field("https://api.linear.app/graphql", description="The address of Linear's API.")
    linear_repos: interface.Repositories = Field(
        {},
        description="Pairs of `PLACE=OWNER/NAME`. A place is a project's id or name, or a team's id or key. A project "
        "comes before its team.",
    )
    linear_users: interface.Logins = Field({}, description=interface.USERS)


class Linear(Tracker):
    name = "linear"
    settings = LinearSettings
    required = ("linear_api_key", "linear_repos")

    def __init__(self, settings: LinearSettings, label: str, http: Session) -> None:
        super().__init__(settings, label, http)
        assert settings.linear_api_key
        key = settings.linear_api_key.get_secret_value()
        authorization = f"Bearer {key}" if key.startswith("lin_oauth_") else key
        self._api = Api(http, "Linear", settings.linear_url, {"Authorization": authorization})

    def receive(self, request: Request, now: float) -> list[Event]:
        request.verify(request.headers.get("Linear-Signature"))
        hook = _Webhook.model_validate(request.json())
        require_fresh(hook.sent / 1000, now, FRESH_SECONDS)
        if (hook.type, hook.action) == ("Comment", "create") and (said := _Comment.model_validate(hook.data)).issue_id:
            return interface.command_events(str(said.id), str(said.issue_id), said.user_id, said.body)
        if hook.type != "Issue":
            return []
        issue, before = _Issue.model_validate(hook.data), hook.before or {}
        event_id = f"{issue.id}:{hook.action}:{hook.happened}"
        added = [label for label in issue.labels if label.id not in (hook.labels_before or [])]
        relabelled = hook.action == "create" or (hook.action == "update" and "labelIds" in before)
        if relabelled and self.has_label(label.name for label in added):
            at = _seconds(hook.happened) if hook.happened else hook.sent / 1000
            return [LabelAdded(ticket=issue.ticket(), actor=hook.actor, at=at).event(event_id)]
        may_end = hook.action == "remove" or ENDING_FIELDS & set(before)
        return interface.change_events(event_id, str(issue.id)) if may_end else []

    async def fetch_state(self, ticket_id: str) -> TicketState | None:
        for issue in (await self._query(STATE, id=ticket_id))["issues"]["nodes"]:
            labels = [label["name"] for label in issue["labels"]["nodes"]]
            return None if issue["trashed"] else TicketState(labels=labels, closed=issue["state"]["type"] in CLOSED)
        return None

    async def recent(self, since: float, now: float) -> list[LabelAdded | TicketCommand]:
        start, found = datetime.fromtimestamp(since, UTC).isoformat(), list[LabelAdded | TicketCommand]()
        async for issue in self._each(LABELLED, "issues", since=start, label=self.label.casefold()):
            found.append(await self._labelling(issue))
        async for said in self._each(COMMANDS, "comments", since=start):
            if said["issueId"]:
                at, edited = _seconds(said["createdAt"]), bool(said["editedAt"])
                found += interface.parse_commands(
                    said["id"], said["issueId"], _id(said["user"]), said["body"], at, edited=edited
                )
        return found

    async def _labelling(self, node: Json) -> LabelAdded:
        """Find who last added the label. With no entry in the history, the ticket was created with it."""
        ids = {f"{name}Id": _id(node[name]) for name in ("creator", "team", "project")}
        issue = _Issue.model_validate(node | ids | {"labels": node["labels"]["nodes"]})
        history = [_Change.model_validate(each) async for each in self._each(HISTORY, "issue.history", id=node["id"])]
        additions = [each for each in history if {label.id for label in issue.labels} & set(each.added or [])]
        last = max(additions, key=lambda each: each.began, default=None)
        actor, at = (last.actor, last.began.timestamp()) if last else (issue.author, _seconds(node["createdAt"]))
        edited = any(each.editors - {actor} for each in history if each.ended.timestamp() >= at)
        return LabelAdded(ticket=issue.ticket(), actor=actor, at=at, read_at=_seconds(node["updatedAt"]), edited=edited)

    async def _each(self, query: str, path: str, **variables: object) -> AsyncIterator[Json]:
        after = None
        while True:
            page = await self._query(query, after=after, **variables)
            for name in path.split("."):
                page = page[name]
            for node in page["nodes"]:
                yield node
            if not page["pageInfo"]["hasNextPage"]:
                return
            after = page["pageInfo"]["endCursor"]

    async def comment_once(self, ticket_id: str, key: str, blocks: Sequence[Block]) -> None:
        own_id = str(uuid.UUID(bytes=hashlib.sha256(f"{ticket_id}:{key}".encode()).digest()[:16], version=4))
        if (await self._query(WRITTEN, id=own_id))["comments"]["nodes"]:
            return
        comment = {"id": own_id, "issueId": ticket_id, "body": markdown(blocks), "doNotSubscribeToIssue": True}
        if not (await self._query(WRITE, input=comment))["commentCreate"]["success"]:
            raise Uncertain("Linear did not take the comment.")

    async def _query(self, query: str, **variables: object) -> Any:
        try:
            answer = await self._api.call("POST", "", {"query": query, "variables": variables})
            if errors := answer.get("errors"):
                raise Refused(400, f"Linear answered: {self._api.excerpt(str(errors))}")
        except Refused as refusal:
            if re.search("rate ?limit", str(refusal), re.IGNORECASE):  # It comes as 400, not 429.
                raise RetryLater(RATE_LIMITED_SECONDS, "Linear asks for fewer requests.") from None
            if re.search("internal.?(server.?)?error|lock.?timeout", str(refusal), re.IGNORECASE):
                raise Uncertain(str(refusal)) from None
            raise
        return answer["data"]


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def _id(node: Json | None) -> str | None:
    return node["id"] if node else None


def markdown(blocks: Sequence[Block]) -> str:
    """Write blocks in Linear's Markdown. A profile's bare address would mention its person, so it is broken."""
    written = "\n\n".join(_fenced(b.spans[0].text) if b.is_code else "".join(map(_span, b.spans)) for b in blocks)
    return re.sub(r"(?i)(linear\\?\.app/\S{0,200}?/p)(?=rofiles)", "\\1\u200b", written)


def _ticks(text: str, least: int) -> str:
    return "`" * max(least, max(map(len, re.findall("`+", text)), default=0) + 1)


def _fenced(text: str) -> str:
    return f"{_ticks(text, 3)}\n{text}\n{_ticks(text, 3)}"


def _span(span: Span) -> str:
    if span.style == "inline_code":
        pad = " " * ("`" in span.text)
        return f"{_ticks(span.text, 1)}{pad}{span.text}{pad}{_ticks(span.text, 1)}"
    text = re.sub(r"[\\`*_\[\]<>&|~$!#+=]|^-|(?<=\d)[.)](?=\s)", r"\\\g<0>", span.text).replace("@", "@\u200b")
    text = text.replace("\n", "  \n")
    text = f"**{text}**" if span.style == "bold" and text == text.strip() else text
    return f"[{text}]({span.url})" if span.url else text
