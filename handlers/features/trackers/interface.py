"""What every tracker implements, the events that it makes of webhooks, and the types for its settings."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from autodev.app import Event, Request, Settings
from autodev.app.core.errors import SetupError
from autodev.app.framework.outbound import Session
from autodev.handlers.views.spans import Block

# Perhaps as code, since people copy it from a comment that shows it so.
_COMMAND = re.compile(r"\s*+(`|\{\{)?/autodev(?![^\s`}])(.*)", re.IGNORECASE | re.DOTALL)


class Ticket(BaseModel):
    """A ticket as it was when it was labelled."""

    id: str
    key: str
    url: str
    title: str
    # As typed. Neither tracker reads HTML, so nothing in it is hidden.
    body: str
    author: str | None
    # The names by which it may be mapped to a repository, the most particular first.
    places: list[str]


class TicketState(BaseModel):
    """The parts of a ticket that can end its task."""

    labels: list[str]
    closed: bool


class LabelAdded(BaseModel):
    """Somebody has put AutoDev's label on a ticket."""

    ticket: Ticket
    actor: str | None
    # By the tracker's clock.
    at: float = 0
    # If it was read from the ticket's history: when the ticket had last changed.
    read_at: float | None = None
    # Somebody else has changed the ticket since, so its text is not what the actor saw.
    edited: bool = False

    @property
    def ticket_id(self) -> str:
        return self.ticket.id

    def event(self, webhook_id: str = "") -> Event:
        return Event(webhook_id or f"{self.ticket.id}:history:{self.at}", "labelled", self.model_dump())


class TicketCommand(BaseModel):
    """A comment on a ticket that begins with `/autodev`."""

    ticket_id: str
    actor: str | None
    name: str
    arguments: str
    comment_id: str = ""
    # These two are known only of a comment that was read from the ticket.
    at: float = 0
    edited: bool = False

    def event(self) -> Event:
        return Event(f"comment:{self.comment_id}", "commanded", self.model_dump())


class Tracker(ABC):
    """A tracker's client. To add a tracker, write a module with a subclass, and name that in `registry.py`."""

    name: ClassVar[str]
    # It must have the fields NAME_webhook_secret, which turns the tracker on, NAME_repos and NAME_users.
    settings: ClassVar[type[Settings]]
    # The fields that must be set while it is on.
    required: ClassVar[tuple[str, ...]]

    def __init__(self, settings: Settings, label: str, http: Session) -> None:
        if unset := [f"AUTODEV_{field.upper()}" for field in self.required if not getattr(settings, field)]:
            raise SetupError(f"{self.secret_variable()} is set, so also set {', '.join(unset)}.")
        self.label = label
        # By case-folded team or project, and by case-folded user id.
        self.repositories: Mapping[str, str] = getattr(settings, f"{self.name}_repos")
        self.logins: Mapping[str, str] = getattr(settings, f"{self.name}_users")

    @classmethod
    def secret_variable(cls) -> str:
        return f"AUTODEV_{cls.name.upper()}_WEBHOOK_SECRET"

    def repository_of(self, ticket: Ticket) -> str | None:
        return next(filter(None, (self.repositories.get(place.casefold()) for place in ticket.places)), None)

    def has_label(self, labels: Iterable[str]) -> bool:
        return self.label.casefold() in map(str.casefold, labels)

    @abstractmethod
    def receive(self, request: Request, now: float) -> list[Event]:
        """Verify and parse a webhook, with no I/O. Take an event's id from the signed body, not from a header."""

    @abstractmethod
    async def fetch_state(self, ticket_id: str) -> TicketState | None:
        """Fetch a ticket's present state. None if it is gone, or the account cannot see it."""

    @abstractmethod
    async def recent(self, since: float, now: float) -> list[LabelAdded | TicketCommand]:
        """Fetch at least the commands given since then, and the last labelling of each ticket that got the label."""

    @abstractmethod
    async def comment_once(self, ticket_id: str, key: str, blocks: Sequence[Block]) -> None:
        """Write a comment, unless the ticket has one with this key."""


def change_events(event_id: str, ticket_id: str) -> list[Event]:
    """The event that has the ticket checked for whether its task is over."""
    return [Event(event_id, "changed", {"ticket_id": ticket_id})]


def command_events(comment_id: str, ticket_id: str, actor: str | None, text: str) -> list[Event]:
    return [command.event() for command in parse_commands(comment_id, ticket_id, actor, text)]


def parse_commands(
    comment_id: str, ticket_id: str, actor: str | None, text: str, at: float = 0, *, edited: bool = False
) -> list[TicketCommand]:
    """Return the command that a comment begins with, if any. A quotation or AutoDev's own comment has none."""
    if not (found := _COMMAND.match(text)):
        return []
    rest = found[2].replace({"`": "`", "{{": "}}"}[found[1]], "", 1) if found[1] else found[2]
    name, arguments = [*rest.split(None, 1), "", ""][:2]
    name = name.lower().rstrip(".,:!") or "help"
    where = {"comment_id": comment_id, "ticket_id": ticket_id}
    return [TicketCommand(**where, actor=actor, name=name, arguments=arguments.strip(), at=at, edited=edited)]


def _pairs(value: object) -> object:
    if not isinstance(value, str):
        return value
    pairs: dict[str, str] = {}
    for entry in filter(str.strip, re.split(r"[,\n]", value)):
        left, _, right = (part.strip() for part in entry.rpartition("="))
        if not (left and right):
            raise ValueError(f"write pairs as LEFT=RIGHT, separated by commas, not {entry.strip()!r}")
        if pairs.setdefault(left.casefold(), right) != right:
            raise ValueError(f"{left} is given twice")
    return pairs


def _leading_to(pattern: str, what: str) -> AfterValidator:
    def check(pairs: dict[str, str]) -> dict[str, str]:
        if wrong := [value for value in pairs.values() if not re.fullmatch(pattern, value, re.ASCII)]:
            raise ValueError(f"after `=` comes {what}, not {wrong[0]!r}")
        return pairs

    return AfterValidator(check)


# The keys are case-folded. A `dict` would be read as JSON.
Repositories = Annotated[Mapping[str, str], BeforeValidator(_pairs), _leading_to(r"[\w.-]+/[\w.-]+", "OWNER/NAME")]
Logins = Annotated[Mapping[str, str], BeforeValidator(_pairs), _leading_to(r"\w[\w-]*", "a GitHub login")]


USERS = "Pairs of `USER_ID=GITHUB_LOGIN`. To learn your id, add the label: the refusal gives it."


class TrackerSettings(Settings):
    tracker_label: str = Field(
        "auto-dev",
        description="The label that starts a task on a ticket. A repository's `label` is for its issues only.",
    )
    tracker_shows_private: bool = Field(
        False,
        description="Show plans, diffs and questions of private repositories on tickets. Set it if everybody who reads "
        "the tickets may read the repositories.",
    )
