"""What a tracker is to the rest: tickets, what happens to them, and a way to comment."""

import re
from collections.abc import Mapping, Sequence
from typing import Protocol

from pydantic import BaseModel

from autodev.app import Event, Rejected, Request
from autodev.handlers.trackers.markup import Block

# Perhaps as code, since people copy it from a comment that shows it so.
_COMMAND = re.compile(r"\s*+(`|\{\{)?/autodev(?![^\s`}])(.*)", re.IGNORECASE | re.DOTALL)


class Ticket(BaseModel):
    """As it stood when it was labelled."""

    id: str
    key: str
    url: str
    title: str
    # Markdown.
    body: str
    author: str | None
    # The names by which it may be mapped to a repository, the most particular first.
    places: list[str]


class Standing(BaseModel):
    """A ticket as it is now."""

    labels: list[str]
    closed: bool


class Labelled(BaseModel):
    ticket: Ticket
    actor: str | None


class Commanded(BaseModel):
    ticket_id: str
    actor: str | None
    name: str
    arguments: str


class Tracker(Protocol):
    name: str
    # By case-folded team or project, and by case-folded user id.
    repositories: Mapping[str, str]
    logins: Mapping[str, str]

    def receive(self, request: Request, now: float) -> list[Event]:
        """Verify and parse, with no I/O. An event's id comes from the signed body: anybody can change a header."""

    async def standing(self, ticket_id: str) -> Standing | None:
        """None if the ticket is gone, or out of the account's sight."""

    async def comment_once(self, ticket_id: str, key: str, blocks: Sequence[Block]) -> None: ...


def require_fresh(sent_ms: float, now: float, seconds: float) -> None:
    if not abs(now - sent_ms / 1000) <= seconds:
        raise Rejected(401, f"The request's time is over {seconds:g} seconds from this service's clock.")


def labelled(event_id: str, ticket: Ticket, actor: str | None) -> list[Event]:
    return [Event(event_id, "labelled", Labelled(ticket=ticket, actor=actor).model_dump())]


def changed(event_id: str, ticket_id: str) -> list[Event]:
    """A cue to look whether the ticket's task is over."""
    return [Event(event_id, "changed", {"ticket_id": ticket_id})]


def commented(comment_id: str, ticket_id: str, actor: str | None, text: str) -> list[Event]:
    """Only a comment that begins with a command counts, so neither a quotation nor one of AutoDev's own does."""
    if not (found := _COMMAND.match(text)):
        return []
    rest = found[2].replace({"`": "`", "{{": "}}"}[found[1]], "", 1) if found[1] else found[2]
    name, arguments = [*rest.split(None, 1), "", ""][:2]
    command = Commanded(
        ticket_id=ticket_id, actor=actor, name=name.lower().rstrip(".,:!") or "help", arguments=arguments.strip()
    )
    return [Event(f"comment:{comment_id}", "commanded", command.model_dump())]
