"""The stand-in itself: one App, its installations, their repositories, and the controls of a test."""

import asyncio
import functools
import itertools
import secrets
import tempfile
import uuid
from collections.abc import Collection, Coroutine, Mapping
from pathlib import Path
from typing import Any, Self

from aiohttp import web

from autodev.app.core.clock import Clock
from autodev.app.testing.github.accounts import MAINTAINER, Account, Installation, Token, app_key_pem
from autodev.app.testing.github.api.gateway import Gateway
from autodev.app.testing.github.faults import Exchange, Fault, Hook, Limits
from autodev.app.testing.github.git import Git
from autodev.app.testing.github.objects import Files, Identity, read_folder
from autodev.app.testing.github.people import People
from autodev.app.testing.github.refusals import Json, Refusal
from autodev.app.testing.github.repository import Repository
from autodev.app.testing.github.site import Site
from autodev.app.testing.github.webhooks import Webhooks

PERMISSIONS = {"actions": "read", "metadata": "read"} | dict.fromkeys(
    ("checks", "contents", "issues", "pull_requests", "statuses"), "write"
)
EVENTS = (
    *("check_run", "check_suite", "issue_comment", "issues", "pull_request"),
    *("pull_request_review", "repository", "status", "workflow_run"),
)


@functools.cache
def _webhook_secret() -> str:
    """One for each process, like the App's key, so that a service's pattern of secrets is compiled once."""
    return secrets.token_hex(16)


class FakeGitHub:
    """People's verbs take effect at once. Their webhooks and CI follow in the background: see `idle`."""

    def __init__(
        self,
        folder: Path,
        *,
        clock: Clock | None = None,
        owner: str = "acme",
        slug: str = "autodev",
        permissions: Mapping[str, str] = PERMISSIONS,
        events: Collection[str] = EVENTS,
        webhook_url: str | None = None,
    ) -> None:
        self.folder = folder.resolve()
        self.clock = clock or Clock()
        self.owner, self.slug = owner, slug
        self.permissions, self.events = dict(permissions), set(events)
        self.app_id, self.client_id = 4242, "Iv23standin"
        self.webhook_url, self.webhook_secret = webhook_url, _webhook_secret()
        self.manifest: Json | None = None  # The last one that a browser posted.
        self.url = self.storage_url = ""

        self.accounts: dict[str, Account] = {}
        self.teams: dict[str, set[str]] = {}
        self.installations: dict[str, Installation] = {}
        self.repositories: list[Repository] = []
        self.tokens: dict[str, Token] = {}

        self.requests: list[Exchange] = []
        self.before: list[Hook] = []
        self.after: list[Hook] = []
        self.down = False
        self.token_lag = 0.0  # For this many seconds a new token is refused.
        self.limits = Limits(self.clock)
        self.webhooks = Webhooks(self)
        self.site = Site(self)
        self.people = People(self)
        self.runners = asyncio.Semaphore(4)

        self._ids = itertools.count(3_000_000_001)  # GitHub's ids have outgrown 32 bits.
        self._background: set[asyncio.Task[None]] = set()
        self._crashes: list[BaseException] = []
        self.account(owner, "Organization")
        self.account(self.bot)
        self.account(MAINTAINER)

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self.folder.mkdir(parents=True, exist_ok=True)
        app = web.Application(client_max_size=140 * 1024 * 1024)
        app.router.add_route("*", "/api/{path:.*}", Gateway(self).serve)
        app.add_routes(self.site.routes() + self.people.routes())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
        await self._runner.setup()
        for _ in range(2):  # Logs come from a second origin, as on GitHub.
            await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url, self.storage_url = (f"http://{host}:{port}" for host, port in self._runner.addresses)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._runner.cleanup()
        while self._background:
            for task in self._background:
                task.cancel()
            await asyncio.wait(self._background)
        await self.webhooks.close()
        self._raise_crash()

    @property
    def api_url(self) -> str:
        return f"{self.url}/api/v3"

    @property
    def bot(self) -> str:
        return f"{self.slug}[bot]"

    @functools.cached_property
    def private_key(self) -> str:
        return app_key_pem()

    @property
    def writes(self) -> list[Exchange]:
        return [exchange for exchange in self.requests if exchange.is_write]

    async def idle(self) -> None:
        """Wait until no webhook or CI job is in flight. Those that are held do not count."""
        while self._background:
            await asyncio.wait(self._background)
        self._raise_crash()

    # The world

    def create_repository(
        self,
        name: str = "project",
        files: Files | Path | Repository | None = None,
        *,
        owner: str | None = None,
        default_branch: str = "main",
        private: bool = True,
        installed: bool = True,
    ) -> Repository:
        """A repository with one commit, or a fork. It sends no webhook: the App is taken to be there already."""
        parent = files if isinstance(files, Repository) else None
        owner = self.account(owner or self.owner, "User" if parent else "Organization").login
        default_branch = parent.default_branch if parent else default_branch
        git = Git(Path(tempfile.mkdtemp(".git", dir=self.folder)), default_branch, parent.git if parent else None)
        repo = Repository(self, self.new_id(), owner, name, git, private, self.clock.now(), parent)
        self.repositories.append(repo)
        if isinstance(files, Repository):
            repo.move_branch(default_branch, files.branches[default_branch], by=owner)
        else:
            contents = read_folder(files) if isinstance(files, Path) else files or {"README.md": f"# {name}\n"}
            repo.push(default_branch, contents, "Initial commit")
        if installed:
            repo.installation = self.installations.get(owner) or self._add_installation(owner, self.permissions)
        return repo

    def install(
        self, owner: str, *, permissions: Mapping[str, str] | None = None, by: str = MAINTAINER
    ) -> Installation:
        """Install the App on all that `owner` has, granting `permissions` or else all that it asks for."""
        installation = self._add_installation(owner, permissions or self.permissions)
        for repo in self.repositories:
            if repo.owner == owner:
                repo.installation = installation
        installation.emit("installation.created", by)
        return installation

    def account(self, login: str, kind: str = "User") -> Account:
        """An account comes into being when it is first named."""
        if login.lower() not in self.accounts:
            self.accounts[login.lower()] = Account(self.new_id(), login, "Bot" if login.endswith("[bot]") else kind)
        return self.accounts[login.lower()]

    def delete_user(self, login: str) -> None:
        self.account(login).deleted = True

    def add_team(self, slug: str, members: Collection[str], *, organization: str | None = None) -> None:
        self.teams[f"{organization or self.owner}/{slug}"] = {self.account(login).login for login in members}

    def attach(self, data: bytes, content_type: str = "image/png") -> str:
        """Upload an image, and return the address that its uploader would paste into a comment."""
        key = str(uuid.uuid4())
        self.site.attachments[key] = (data, content_type)
        return f"{self.url}/user-attachments/assets/{key}"

    # Faults

    def fail(self, method: str, path: str, status: int = 502, *, after: bool = False, times: float = 1) -> Fault:
        """Fail requests whose path contains the regular expression, with `after` once they have taken effect.

        The method may be `*`. Status 0 cuts the connection.
        """
        fault = Fault(method, path, Refusal(status), times)
        (self.after if after else self.before).append(fault)
        return fault

    def throttle(
        self, method: str = "*", path: str = "", *, retry_after: int | None = 60, status: int = 403, times: float = 1
    ) -> Fault:
        """Answer with a secondary rate limit."""
        fault = Fault(method, path, Refusal.secondary_limit(retry_after, status), times)
        self.before.append(fault)
        return fault

    def exhaust_rate_limit(self, seconds: float = 60) -> None:
        """Use up every installation's primary limit until `seconds` from now."""
        self.limits.exhaust(seconds)

    def expire_tokens(self) -> None:
        self.tokens.clear()

    # For the rest of the stand-in

    def new_id(self) -> int:
        return next(self._ids)

    def find_repository(self, full_name: str) -> Repository | None:
        """By its name, or by a former one that nobody has taken since."""
        wanted = full_name.lower()
        current = (repo for repo in self.repositories if repo.full_name.lower() == wanted)
        former = (repo for repo in self.repositories if wanted in map(str.lower, repo.former_names))
        return next(itertools.chain(current, former), None)

    def identity(self, login: str) -> Identity:
        # Enterprise Server puts its own host here.
        return Identity(login, f"{self.account(login).id}+{login}@users.noreply.127.0.0.1", self.clock.now())

    def login_of(self, person: Identity) -> str | None:
        login = person.email.partition("@")[0].partition("+")[2]
        return login if login.lower() in self.accounts else None

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work)  # A plain fixture calls verbs while no loop is running.
        self._background.add(task)
        task.add_done_callback(self._reap)

    def crashed(self, error: BaseException) -> None:
        """Keep an error from a hook, a job or the stand-in for the test, since a client would just retry."""
        self._crashes.append(error)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._background.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.crashed(error)

    def _raise_crash(self) -> None:
        if self._crashes:
            first, self._crashes = self._crashes[0], []
            raise first

    def _add_installation(self, owner: str, permissions: Mapping[str, str]) -> Installation:
        self.account(owner, "Organization")
        self.installations[owner] = Installation(self, self.new_id(), owner, dict(permissions), self.clock.now())
        return self.installations[owner]
