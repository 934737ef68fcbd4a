"""The App's own steps, run on a local repository with a private SQLite file and no GitHub."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import BaseModel, Field, field_serializer

from autodev.agents.evidence import Evidence
from autodev.agents.roles.reviewer import Review
from autodev.agents.sandbox import SandboxUnavailable
from autodev.agents.workspace import GitError
from autodev.app import Router
from autodev.app.cli.terminal import printable, say
from autodev.app.core.clock import Clock
from autodev.app.core.errors import ConfigError, SetupError
from autodev.app.core.logs import Redactor, configure_logging
from autodev.app.core.settings import ServiceSettings
from autodev.app.core.task import CANCELLED_BY_PERSON, Reason, State, Subject, Task
from autodev.app.framework.config.file import ConfigFile
from autodev.app.framework.service import Service, node_of
from autodev.app.service import open_service
from autodev.handlers import bot
from autodev.handlers.destinations.local import LOCAL, mirror_of
from autodev.handlers.pipeline.agent_runtime import agent_runtime, start_sandbox
from autodev.handlers.pipeline.back_ends import missing_credential
from autodev.handlers.pipeline.hooks import AfterLocalRun, BeforePlan, BeforeReview
from autodev.handlers.pipeline.kinds import router as pipeline
from autodev.handlers.pipeline.request import as_typed
from autodev.handlers.pipeline.starting import Authorisation, TaskRequest, start_task
from autodev.handlers.task.config.file import read_config
from autodev.handlers.task.config.model import Config, ConfigKeys, EffectiveConfig, file_model
from autodev.handlers.task.data import RESOLVE, AuthorisedRequest, TaskData
from autodev.handlers.task.settings import BotSettings, with_runner_mounted
from autodev.handlers.views import local as view
from autodev.handlers.views.shortfalls import shortfalls

# Somebody is waiting at a terminal, so a model that is down is given up on within about a minute.
ATTEMPTS = 3


@dataclass(frozen=True)
class LocalTask:
    text: str | AuthorisedRequest
    repository: Path
    branch: str | None = None
    test_command: str | None = None
    allow_setup: bool = False
    start: str = "HEAD"
    allow_weakened: bool = False
    config: Config | None = None  # By default, the work tree's.


class LocalResult(BaseModel):
    succeeded: bool
    state: State
    reason: str
    cost_usd: float
    branch: str | None
    evidence: Evidence | None
    review: Review | None
    patch: bytes
    # Holds the patch, if the run failed or the patch cannot be JSON.
    patch_file: Path | None
    report: list[str] = Field(exclude=True)
    data: TaskData = Field(exclude=True)

    @field_serializer("patch")
    def _as_text(self, patch: bytes) -> str | None:
        return patch.decode() if _is_utf8(patch) else None


def _is_utf8(patch: bytes) -> bool:
    """Whether a patch can be text. With replacement characters it would not apply, or would damage the file."""
    return patch.decode(errors="replace").encode() == patch


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "autodev"


def _git(folder: Path, *arguments: str) -> str | None:
    done = subprocess.run(["git", "--no-optional-locks", "-C", folder, *arguments], capture_output=True)
    return None if done.returncode else os.fsdecode(done.stdout).rstrip("\n")


def top_folder(folder: Path) -> Path:
    """The top of the work tree that a folder is in. It must have a commit."""
    if not shutil.which("git"):
        raise SetupError("git is not on PATH. Install it.")
    if not (top := _git(folder, "rev-parse", "--show-toplevel")):
        raise SetupError(f"{folder} is not in a git work tree.")
    if not _git(folder, "rev-parse", "--verify", "HEAD"):
        raise SetupError(f"{top} has no commit yet. Commit the files first.")
    return Path(top)


def check_repository(top: Path, branch: str | None) -> None:
    """Refuse whatever would fail at the end, before any money is spent."""
    git = partial(_git, top)
    if branch is not None and git("check-ref-format", "--branch", branch) != branch:
        raise SetupError(f"{branch!r} cannot be the name of a branch.")
    for taken in (git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads") or "").split() if branch else []:
        # git cannot have both `a` and `a/b`.
        if f"{taken}/".startswith(f"{branch}/") or f"{branch}/".startswith(f"{taken}/"):
            raise SetupError(f"The branch {taken} already exists. Choose another name.")
    if git("status", "--porcelain", "--untracked-files=normal"):
        say("warning: work starts from HEAD, so your uncommitted changes and untracked files are not seen.")


async def with_working_sandbox(environ: Mapping[str, str]) -> dict[str, str]:
    """The settings, with no sandbox and a warning if none starts. `serve` would stop, but a person is watching."""
    try:
        await start_sandbox(BotSettings.load(environ), ServiceSettings.load(environ))
    except SandboxUnavailable as error:
        say(f"warning: going on with no sandbox, so no command or test will be run. {error}")
        return {**environ, "AUTODEV_SANDBOX": "none"}
    return dict(environ)


def require_key(environ: Mapping[str, str]) -> None:
    if missing := missing_credential(environ):
        raise SetupError(f"Set {missing}, in the environment or in .env. `autodev demo` needs none.")


def config_file(repository: Path) -> Path | None:
    return min(repository.glob(".github/autodev.y*ml"), default=None)


def read_config_files(paths: Iterable[Path | ConfigFile | None], operator: BotSettings) -> Config:
    """Read these files, each laid over the last, and print the notes on them."""
    try:
        files = [ConfigFile.on_disk(path) if isinstance(path, Path) else path for path in paths if path]
        effective = read_config(files, operator, file_model(bot.router.supplied(ConfigKeys)))
    except ConfigError as error:
        raise SetupError(printable(error.details)) from error
    for note in effective.notes:
        say(f"note: {note}")
    return effective.config


def config_for_run(file: Path | None, operator: BotSettings, test_command: str | None) -> Config:
    config = read_config_files([file], operator)
    return config.model_copy(update={"dry_run": False, "test_command": test_command or config.test_command})


def _local_router() -> Router:
    """The pipeline, with the hooks that shape a patch. It hears no event and notifies nobody."""
    router = Router()
    router.include(pipeline)
    router.supply(*(hook for kind in (BeforePlan, BeforeReview, AfterLocalRun) for hook in bot.router.supplied(kind)))
    return router


@contextlib.asynccontextmanager
async def open_local(environ: Mapping[str, str], data: Path) -> AsyncIterator[Service]:
    """A service for one task, with its mirrors and other caches in `data`."""
    configure_logging("error", Redactor(environ))
    with tempfile.TemporaryDirectory(prefix="autodev-") as folder:
        private = {
            "AUTODEV_DATA_DIR": str(data),
            "AUTODEV_DATABASE_URL": f"sqlite:///{folder}/run.db",
            "AUTODEV_KEEP_FAILED_SECONDS": "0",
            "AUTODEV_JOB_ATTEMPTS": str(ATTEMPTS),
        }
        cap = str(BotSettings.load(environ).max_cost_usd)  # One task, so one cap.
        private |= {f"AUTODEV_MAX_{scope}_USD": cap for scope in ("AGENT", "DAILY", "MONTHLY")}
        private["AUTODEV_MAX_COST_USD_CEILING"] = cap
        async with open_service({**environ, **private}, {"autodev": _local_router()}, clock=Clock()) as service:
            service.resource(agent_runtime).progress = say
            yield Service(service)
            for hook in service.plugins.supplied(AfterLocalRun):
                await hook.run(Service(service))


async def run_locally(wanted: LocalTask, environ: Mapping[str, str]) -> LocalResult:
    require_key(environ)
    config = wanted.config or config_for_run(
        config_file(wanted.repository), BotSettings.load(environ), wanted.test_command
    )
    environ = with_runner_mounted(environ, wanted.test_command)
    async with open_local(await with_local_sandbox(environ), cache_folder()) as service:
        return await _result(service, await ended(service, await start(service, wanted, config)), wanted)


async def with_local_sandbox(environ: Mapping[str, str]) -> dict[str, str]:
    """The settings for a run at a terminal, without the App's own database and data folder, which `.env` may name."""
    private = {"AUTODEV_DATA_DIR": str(cache_folder()), "AUTODEV_DATABASE_URL": ""}
    return await with_working_sandbox({**environ, **private})


async def start(service: Service, wanted: LocalTask, config: Config) -> Task:
    def prepare(data: TaskData) -> None:
        data.branch.default_branch_sha = wanted.start
        data.setup.policy = "always" if wanted.allow_setup else "never"
        data.terms.approval, data.terms.unattended = "never", True

    subject, allowed = Subject(f"{LOCAL}{wanted.repository}"), Authorisation("you", EffectiveConfig(config, {}, []))
    asked = as_typed(wanted.text) if isinstance(wanted.text, str) else wanted.text
    await start_task(service, TaskRequest(RESOLVE, subject, allowed, "run", asked, prepare=prepare))
    [task] = await service.tasks.about(subject.key)
    return task


async def ended(service: Service, task: Task) -> Task:
    """Wait until the task has ended, or needs a person."""
    try:
        while True:
            await node_of(service).dispatcher.drained()
            task = await service.tasks.get(task.id)
            if not task.state.live or task.state in (State.WAITING_HUMAN_REVIEW, State.PAUSED):
                return task
            await service.clock.sleep(0.5)  # A step is waiting to be tried again.
    except asyncio.CancelledError:
        await service.tasks.end(task, State.CANCELLED, Reason(CANCELLED_BY_PERSON, "Interrupted."))
        await node_of(service).dispatcher.drained()
        raise


async def _result(service: Service, task: Task, wanted: LocalTask) -> LocalResult:
    data, storage = TaskData.of(task), service.storage(task.id)
    mirror = mirror_of(service.resource(agent_runtime).workspaces, str(wanted.repository))
    finished = view.finished(task, data)
    patch = await mirror.patch(data.branch.base, data.branch.head) if data.branch.commits else b""
    if not finished and data.cursor:
        patch += await storage.blob(data.cursor.name) or b""
    faults = shortfalls(data, empty=not patch) if finished else []
    if data.pause and data.pause.kind == "weakened" and not wanted.allow_weakened:
        faults.append(view.WEAKENED)
    if finished and not faults and wanted.branch:
        try:
            await mirror.create_branch(wanted.repository, wanted.branch, data.branch.head)
        except GitError as error:
            faults.append(f"The branch could not be made. {error}")
    succeeded, kept = finished and not faults, None
    if patch and not (succeeded and _is_utf8(patch)):
        kept = cache_folder() / f"{'finished' if succeeded else 'unfinished'}-{task.id}.patch"
        kept.write_bytes(patch)
    spent, branch = await storage.spent(), wanted.branch if succeeded else None
    report = view.report(task, data, faults, spent, branch, None if succeeded else kept)
    return LocalResult(
        succeeded=succeeded,
        state=task.state,
        reason=view.reason(task, data, faults),
        cost_usd=round(spent, 6),
        branch=branch,
        evidence=data.proof.evidence if data.proof else None,
        review=data.review.history[-1].review if data.review.history else None,
        patch=patch,
        patch_file=kept,
        data=data,
        report=[*report, view.how_to_apply(wanted.repository, kept)] if patch and not branch else report,
    )
