"""What an endpoint is given, what it returns, and how it is declared."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import urlencode

from autodev.app.testing.github.faults import Exchange
from autodev.app.testing.github.host import Token, allows
from autodev.app.testing.github.people import People
from autodev.app.testing.github.refusals import Json, Refusal, not_found
from autodev.app.testing.github.repository import Repository, World
from autodev.app.testing.github.site import Site

T = TypeVar("T")
APP, ANYONE, INSTALLATION, PERSON = "app", "anyone", "installation", "person"


@dataclass
class Reply:
    status: int
    body: Any = None
    headers: dict[str, str] = field(default_factory=dict)


class Fields:
    """A JSON object from a request, read with GitHub's complaints."""

    def __init__(self, values: object) -> None:
        if not isinstance(values, dict):
            raise Refusal(422, f"Invalid request.\n\n{values!r} is not an object.")
        self.values: Json = values

    def get(self, name: str, kind: type[T], among: Sequence[str] = (), *, nullable: bool = False) -> T | None:
        value = self.values.get(name)
        if name not in self.values or (nullable and value is None):
            return None
        if not isinstance(value, kind) or (among and value not in among):
            expected = f"a member of {list(among)}" if among else f"of type {kind.__name__}"
            raise Refusal(422, f"Invalid request.\n\nFor 'properties/{name}', {value!r} is not {expected}.")
        return value

    def need(self, name: str, kind: type[T], among: Sequence[str] = ()) -> T:
        if (value := self.get(name, kind, among)) is None:
            raise Refusal(422, f'Invalid request.\n\n"{name}" wasn\'t supplied.')
        return value

    def each(self, name: str, most: int | None = None) -> list[Fields]:
        items = self.get(name, list) or []
        if most and len(items) > most:
            raise Refusal(
                422, f"Invalid request.\n\nNo more than {most} items are allowed; {len(items)} were supplied."
            )
        return [Fields(item) for item in items]


@dataclass
class Call:
    github: World
    site: Site
    people: People
    exchange: Exchange
    params: dict[str, str] = field(default_factory=dict)
    token: Token | None = None
    repo: Repository = field(init=False)  # Set for paths that name one.

    @property
    def query(self) -> dict[str, str]:
        return self.exchange.query

    @property
    def body(self) -> Fields:
        return Fields({} if self.exchange.body is None else self.exchange.body)

    @property
    def bot(self) -> str:
        return self.github.bot

    @property
    def per_page(self) -> int:
        return min(self._positive("per_page", 30), 100)

    @property
    def since(self) -> float:
        try:
            return datetime.fromisoformat(self.query["since"]).timestamp() if "since" in self.query else 0
        except ValueError:
            raise Refusal(422, "The since parameter needs to be in ISO 8601 format: YYYY-MM-DDTHH:MM:SSZ") from None

    def may(self, permission: str, level: str) -> bool:
        return self.token is not None and allows(self.token.permissions, permission, level)

    def wants(self, **actual: object) -> bool:
        """Whether an item passes the query's filters of these names."""
        return all(self.query.get(name) in (None, str(value)) for name, value in actual.items())

    def by_id(self, items: Iterable[T]) -> T:
        wanted = int(self.params["id"])
        for item in items:
            if vars(item)["id"] == wanted:
                return item
        raise not_found()

    def moved(self, url: str) -> Refusal:
        return Refusal(301 if self.exchange.method == "GET" else 307, "Moved Permanently", headers={"Location": url})

    def link(self, relation: str, **query: object) -> str:
        return f'<{self.github.api_url}{self.exchange.path}?{urlencode(self.query | query)}>; rel="{relation}"'

    def page(self, items: Sequence[T], show: Callable[[T], Any], key: str | None = None, **beside: Any) -> Reply:
        """One page of `items`: as a list, or with `key` inside an object that counts them all."""
        number, last = self._positive("page", 1), max(1, -(-len(items) // self.per_page))
        pages = {"prev": number - 1, "first": 1} if number > 1 else {}
        pages |= {"next": number + 1, "last": last} if number < last else {}
        links = ", ".join(self.link(relation, page=page) for relation, page in pages.items())
        shown = [show(item) for item in items[(number - 1) * self.per_page : number * self.per_page]]
        body = {"total_count": len(items), key: shown, **beside} if key else shown
        return Reply(200, body, {"Link": links} if links else {})

    def _positive(self, name: str, default: int) -> int:
        text = self.query.get(name, "")
        return int(text) or default if text.isdecimal() else default


Endpoint = Callable[[Call], Reply | Json | list[Json]]
Declared = TypeVar("Declared", bound=Endpoint)


@dataclass(frozen=True)
class Route:
    """`needs` is a kind of caller, such as APP, or permissions of which one will do. Writes need them at `write`."""

    method: str
    template: str
    needs: str
    endpoint: Endpoint

    def compile(self) -> re.Pattern[str]:
        def group(match: re.Match[str]) -> str:
            shape = ".+" if match[2] else r"\d+" if match[1] in ("id", "number") else "[^/]+"
            return f"(?P<{match[1]}>{shape})"

        return re.compile(re.sub(r"\{(\w+)(\+?)\}", group, self.template))


class Routes(list[Route]):
    def __init__(self, prefix: str = "/repos/{owner}/{repo}") -> None:
        self._prefix = prefix

    def on(self, method: str, path: str, needs: str) -> Callable[[Declared], Declared]:
        def register(endpoint: Declared) -> Declared:
            self.append(Route(method, self._prefix + path, needs, endpoint))
            return endpoint

        return register
