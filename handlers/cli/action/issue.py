"""What both jobs for an issue begin with: GitHub through the job's token, and whether the label counts."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from autodev.agents.workspace import Workspaces
from autodev.app.cli.terminal import say
from autodev.app.core.clock import Clock
from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings
from autodev.app.core.task import RepositoryRef
from autodev.app.framework.config.file import fetch_files
from autodev.app.framework.invocation import Command
from autodev.app.github.api import Client
from autodev.app.github.app import open_transport
from autodev.app.github.models import Identity, Issue, User
from autodev.app.github.rate_limits import RateLimits
from autodev.app.github.repository import Repository
from autodev.handlers import bot
from autodev.handlers.cli.action.runner import Runner
from autodev.handlers.cli.local import read_config_files
from autodev.handlers.destinations.github import OnGitHub
from autodev.handlers.pipeline import request
from autodev.handlers.pipeline.starting import refusal_by_teams
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.views import reasons
from autodev.handlers.views import workflow as view

TASK = "task.json"  # In the runner's folder, for the step that has no token.
_ACTIONS = Identity(id=15368, slug="github-actions", owner=User(login="github"))


@dataclass(frozen=True)
class Labelled:
    """An issue as a writer saw it when they put the label on."""

    issue: Issue
    writer: str
    config: Config
    github: OnGitHub
    base_name: str
    # Of this run of the workflow, and so the same when a job is run again.
    branch: str

    async def base_tip(self) -> str:
        if (tip := await self.github.tip(self.base_name)) is None:
            raise SetupError(reasons.no_base_branch(self.base_name))
        return tip


def workspaces_of(runner: Runner) -> Workspaces:
    return Workspaces(runner.folder / "workspaces")


@contextlib.asynccontextmanager
async def open_repository(runner: Runner) -> AsyncIterator[Repository]:
    async def token(_rejected: str | None = None) -> str:
        return runner.input("token")

    async def identity() -> Identity:
        return _ACTIONS

    settings = ServiceSettings.load({**runner.environ, "AUTODEV_GITHUB_URL": runner.environ["GITHUB_API_URL"]})
    ref = RepositoryRef(0, runner.event["repository"]["id"], runner.environ["GITHUB_REPOSITORY"])
    async with open_transport(settings) as transport:
        client = Client(transport, token, RateLimits(settings, Clock()))
        yield Repository(ref, client, neighbours=client, read_token=token, identity=identity)


async def authorised(runner: Runner, repo: Repository) -> Labelled | None:
    """What the event asks for. None, with the reason in the log, unless a writer's label still stands."""
    event = runner.event
    if (runner.event_name, event.get("action")) != ("issues", "labeled"):
        raise SetupError("`solve` and `deliver` run on `issues` with `types: [labeled]`.")
    config = read_config_files(await fetch_files(repo, "autodev"), BotSettings.load(runner.environ))
    issue, sender = Issue.model_validate(event["issue"]), User.model_validate(event["sender"])
    if reason := await _why_not(repo, config, issue.number, event["label"]["name"], sender):
        say(f"Nothing is done: {reason}")
        return None
    if config.approval in ("plan", "diff") or config.dry_run:
        key = "dry_run: true" if config.dry_run else f"approval: {config.approval}"
        raise SetupError(f"`{key}` in .github/autodev.yml needs the App: a workflow cannot wait for an answer.")
    if config.approval != "never" and not await repo.can_write(issue.user.login):
        raise SetupError(view.OUTSIDER)
    base_name = config.base_branch or event["repository"]["default_branch"]
    branch = f"autodev/issue-{issue.number}-run-{runner.environ['GITHUB_RUN_ID']}"
    return Labelled(issue, sender.login, config, OnGitHub(workspaces_of(runner), repo), base_name, branch)


async def _why_not(repo: Repository, config: Config, number: int, label: str, sender: User) -> str | None:
    if label.casefold() != config.label.casefold():
        return f"the label is not `{config.label}`."
    if not (sender.is_person and await repo.can_write(sender.login)):
        return f"only a writer's label counts, and {sender.login} is none."
    present = await repo.issues.get(number)
    if not (present and present.state == "open" and present.has_label(label)):
        return "the issue is closed, or the label is gone."
    return await refusal_by_teams(repo, config.allowed_teams, sender.login)


async def read_issue(runner: Runner) -> None:
    """The first half of `solve`: store the request, and fetch the commit to start from."""
    (runner.folder / TASK).unlink(missing_ok=True)
    async with open_repository(runner) as repo:
        if not (asked := await authorised(runner, repo)):
            return
        if pull := await repo.pulls.from_branch(asked.branch):
            say(f"Nothing is done: this run has already opened #{pull.number}.")
            return
        data = TaskData(request=await request.of_issue(repo, asked.issue), config=asked.config)
        data.branch.base = await asked.base_tip()
        # No diff waits for a writer here, so passers-by are not heard.
        await request.gather_comments(repo, asked.issue.number, data, bot.router.supplied(Command), anyone=False)
    (runner.folder / TASK).write_text(data.model_dump_json(), "utf-8")
