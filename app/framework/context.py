"""The `Context` that each of a plugin's functions is given, and the calling of a command's function with one."""

import contextlib
import copy
import math
import uuid
from collections import Counter
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any, Self, TypeVar, overload
from zoneinfo import ZoneInfo

from gidgethub.abc import GitHubAPI
from pydantic import BaseModel
from structlog.stdlib import BoundLogger

from autodev.app.core.delivery import ADDRESSED, Delivery
from autodev.app.core.errors import Declined, Held, ModelError, OverBudget, RetryLater
from autodev.app.core.logs import logger
from autodev.app.core.task import Subject, Task
from autodev.app.framework import approval_requests, asking
from autodev.app.framework.command_text import no_such_command
from autodev.app.framework.config import plugin as plugin_config
from autodev.app.framework.ignoring import RefusalText
from autodev.app.framework.invocation import OPERATOR, Command, Invocation
from autodev.app.framework.service import Service, node_of
from autodev.app.framework.settings import DeclaredSettings, PluginSettings, Settings
from autodev.app.github.invisible import strip_invisible
from autodev.app.github.models import Role, checked_role
from autodev.app.github.repository import Repository
from autodev.app.github.text import plain
from autodev.app.runtime.events import about
from autodev.app.runtime.node import Node
from autodev.app.store import kill_switch
from autodev.app.store.storage import Storage, checked_key

M = TypeVar("M", bound=BaseModel)
S = TypeVar("S", bound=Settings)

PAUSED_RETRY_SECONDS = 60
BACKGROUND = "autodev.background"


class Context:
    """One event, as one handler sees it. The service makes it."""

    def __init__(self, node: Node, delivery: Delivery, handler: str, due_at: float = math.inf) -> None:
        # Unstable. What is read from GitHub after this time is no older than what a prompt handler would have read.
        self.due_at = due_at
        self._node = node
        self._delivery = delivery
        self._handler = handler
        self._plugin = handler.partition(":")[0]
        self._installation, self._repository = delivery.installation_id, delivery.repository
        self._number = delivery.number
        self._actions: Counter[str] = Counter()
        self._invocation: Invocation | None = None

    @property
    def event(self) -> str:
        """The event's name, such as `issues.opened` or `shop:order.paid`."""
        return self._delivery.name

    @property
    def payload(self) -> dict[str, Any]:
        return self._delivery.payload

    @property
    def delivery_id(self) -> str:
        return self._delivery.id

    @property
    def sender(self) -> str | None:
        """The GitHub login of the person who caused the event; None for a bot, a schedule or another source."""
        return self._delivery.sender

    @property
    def repository(self) -> str:
        """The repository's name, as OWNER/NAME."""
        return self.repo.ref.name

    @property
    def number(self) -> int:
        """The number of the issue or pull request."""
        if self._number is None:
            raise LookupError(f"This {self.event} event is about no issue or pull request; `ctx.at` can name one")
        return self._number

    @property
    def now(self) -> datetime:
        """The time, in the operator's time zone. Tests can move it."""
        return datetime.fromtimestamp(self._node.clock.now(), self._zone)

    @property
    def log(self) -> BoundLogger:
        """A logger that carries the delivery's id and the handler's name."""
        return logger("autodev.plugin").bind(handler=self._handler)

    @property
    def storage(self) -> Storage:
        """The plugin's own keys and values."""
        return self._node.plugin_storage(self._plugin)

    @property
    def github(self) -> GitHubAPI:
        """A gidgethub client for the installation. Its token is fetched on first use."""
        if self._installation is None:
            raise LookupError(f"This {self.event} event belongs to no installation; `ctx.at` can name a repository")
        return self._node.github.installation(self._installation)

    def settings(self, kind: type[S]) -> S:
        """The operator's values for the class that the router was given."""
        if DeclaredSettings(kind) not in self._node.plugins.supplied(DeclaredSettings):
            raise LookupError(f"Declare it with Router(settings={kind.__name__}), so that it is checked at start-up")
        return self._node.settings_of(kind)

    async def config(self, model: type[M]) -> M:
        """Read `.github/PLUGIN.yml` on the default branch, laid over the one in the owner's `.github` repository."""
        return await plugin_config.fetch(self.repo, self._plugin, model)

    async def at(self, repository: str, number: int | None = None) -> Self:
        """The same context, but about the repository OWNER/NAME, and perhaps one of its issues or pull requests."""
        known = self._repository and self._repository.name.lower() == repository.lower()
        if (found := self._repository if known else await self._node.github.named(repository)) is None:
            raise LookupError(f"The App is not installed on {repository}, or AUTODEV_ALLOWED_REPOS leaves it out")
        with self._retry_if_paused():
            await self._node.database.read(kill_switch.require_running, found.id)
        there = copy.copy(self)
        there._installation, there._repository, there._number = found.installation_id, found, number
        return there

    async def repositories(self) -> list[str]:
        """The names of the repositories that the App may serve, less those that are archived or paused."""
        app, paused = self._node.github, await self._node.database.read(kill_switch.paused)
        active = [each["id"] for each in await app.installations() if not each.get("suspended_at")]
        found = [ref for installation in active for ref in await app.repositories(installation)]
        return sorted([ref.name for ref in found if ref.id not in paused and await app.allows(ref.name)])

    async def has_role(self, login: str, role: Role) -> bool:
        """Whether the person has this role in the repository, or a higher one."""
        return checked_role(role) in await self.repo.roles_of(login)

    async def comment(self, text: str, *, key: str | None = None) -> None:
        """Comment on the issue or pull request. A retry does not comment twice, nor does any call with one `key`."""
        await self.repo.comments.once(self.number, self._marker(f"comment:{self._place}", key), text)

    async def open_issue(self, title: str, body: str, *, labels: Sequence[str] = (), key: str | None = None) -> Self:
        """Open an issue in the repository, once as with `comment`, and give the context about it."""
        marker = self._marker(f"issue:{self._place}", key)
        number = await self.repo.issues.open_once(marker, plain(title), body, labels)
        return await self.at(self.repository, number)

    async def command(self, line: str, *, by: str) -> str | None:
        """Give a command such as `"run"` as the GitHub user `by`, with their permissions, and return the reply."""
        if not by:
            raise ValueError("`by` is the GitHub login of the person who gives the command")
        name, arguments = [*line.split(None, 1), "", ""][:2]
        cause = self._action_key(f"command:{self._place}:{name}")
        giving = give(self.service, by, self.subject, name.lower() or "help", arguments.strip(), cause=cause)
        return await as_reply(self.service, giving)

    async def request_approval(self, name: str, text: str, *, data: Mapping[str, Any] | None = None) -> None:
        """Show `text` on the issue. A writer's answer comes as `autodev.approval.approved` or `.rejected`."""
        details = dict(data or {})
        await approval_requests.ask(self.service, self.subject, self._plugin, self.delivery_id, name, text, details)

    async def once(self, key: str) -> bool:
        """True for only the first call with this key, ever. What it guards is done at most once."""
        mine = uuid.uuid4().hex
        firsts = self._node.storage(f"once:{self._plugin}")
        return await firsts.update(checked_key(key), lambda first: str(first or mine)) == mine

    @overload
    async def ask(self, prompt: str, *, system: str = "", max_tokens: int = 4096) -> str: ...
    @overload
    async def ask(self, prompt: str, *, into: type[M], system: str = "", max_tokens: int = 4096) -> M: ...
    async def ask(self, prompt: str, *, into: type[M] | None = None, system: str = "", max_tokens: int = 4096) -> Any:
        """The model's answer, as text or as a pydantic model, within the budgets. A retry does not pay again."""
        return await asking.ask(self._answer, prompt, into, system, max_tokens)

    @property
    def service(self) -> Service:
        """Tasks, resources and supplies. Unstable."""
        return Service(self._node)

    @property
    def invocation(self) -> Invocation:
        """Who gave the command that is running, and where. Unstable."""
        if self._invocation is None:
            raise LookupError(f"This {self.event} event is no command")
        return self._invocation

    @property
    def subject(self) -> Subject:
        """The issue or pull request, as a task names it. Unstable."""
        return Subject.issue(self.repo.ref, self.number)

    @property
    def private(self) -> bool:
        """Whether the payload says that the repository is private. Unstable."""
        return bool(self.payload["repository"].get("private"))

    @property
    def repo(self) -> Repository:
        """A typed client for the repository. Unstable."""
        if self._repository is None:
            raise LookupError(f"This {self.event} event is about no repository; `ctx.at` can name one")
        return self._node.github.repository(self._repository)

    async def _answer(self, question: asking.Question) -> asking.Answer:
        """The answer that is stored with the delivery, or else the model's."""
        kept, key = self._node.storage(f"delivery:{self.delivery_id}"), self._action_key(question.digest)
        if (found := await kept.get(key)) is None:
            with self._retry_if_paused():
                found = asdict(await asking.call_model(self.service, self.storage, self._repository, question))
            if self.event != BACKGROUND:  # With no delivery, nothing would read the answer again, or ever delete it.
                await kept.put(key, found)
        if found["problem"]:
            raise ModelError(found["problem"])
        return asking.Answer(**found)

    @property
    def _place(self) -> str:
        return self.repo.ref.link("number", self._number)

    @property
    def _zone(self) -> ZoneInfo:
        return self._node.settings_of(PluginSettings).time_zone

    def _action_key(self, what: str) -> str:
        """A key for the handler's next action of this sort, which is the same when the handler is retried."""
        self._actions[what] += 1
        return f"{self.delivery_id}:{self._handler}:{what}:{self._actions[what]}"

    def _marker(self, what: str, key: str | None) -> str:
        return self._action_key(what) if key is None else f"plugin:{self._plugin}:{key}"

    @contextlib.contextmanager
    def _retry_if_paused(self) -> Iterator[None]:
        """Turn a pause into a retry. Lifting the pause wakes only the jobs of that repository."""
        try:
            yield
        except Held:
            raise RetryLater(PAUSED_RETRY_SECONDS, "The operator has paused the work.") from None


def background(node: Node, handler: str) -> Context:
    """A context for a function that runs with no event: a source, a poll, or one that chooses from the settings."""
    return Context(node, Delivery(f"{ADDRESSED}:{uuid.uuid4()}", ADDRESSED, BACKGROUND, b"{}", {}), handler)


async def give(
    service: Service,
    person: str | None,
    subject: Subject,
    name: str,
    arguments: str = "",
    *,
    cause: str,
    task: Task | None = None,
    version: str = "",
    at: float | None = None,
) -> str | None:
    """Give a command from anywhere but a comment, and return its reply. `as_reply` turns what it raises into one.

    `person` is a GitHub login, or None for the operator. `arguments` is plain text, not Markdown.
    For a subject without a repository, the caller must have checked that the person may direct it.
    """
    if (command := service.named(Command).get(name)) is None:
        raise Declined(no_such_command(name, service.named(Command)))
    issue, private = None, True
    if subject.repository:
        repo = service.github.repository(subject.repository)
        if person is not None and command.role not in await repo.roles_of(person):
            raise Declined(f"That needs {command.role} access to {repo.ref.name}.")
        private = (await repo.info()).private
        if subject.number:  # GitHub now and then answers one read with 404.
            issue = await repo.issues.get(subject.number) or await repo.issues.get(subject.number)
    person, words, seen = person or OPERATOR, strip_invisible(arguments), issue.model_dump() if issue else None
    delivery = command.delivery(cause, about(subject, person), words)
    given = Invocation(delivery, person, subject, words, cause, seen, private, task=task, version=version, at=at)
    return await call_command(service, given)


async def call_command(service: Service, invocation: Invocation) -> str | None:
    """Call a command's function. Every command passes through here, wherever it was given."""
    handler, arguments = invocation.delivery.payload["handler"], invocation.delivery.payload["arguments"]
    command = next(each for each in service.supplied(Command) if each.handler == handler)
    ctx = Context(node_of(service), invocation.delivery, handler)
    ctx._invocation = invocation
    return await command.run(ctx, arguments)


async def as_reply(service: Service, command: Awaitable[str | None]) -> str | None:
    """Await a command. A person is waiting, so an error that no prompt retry would cure becomes the reply."""
    try:
        return await command
    except (Declined, OverBudget, ModelError) as refusal:
        return RefusalText(service.redact(str(refusal)))
