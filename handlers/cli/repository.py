"""Opens a local repository for the commands that run its tests, with the caches that all local commands share."""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autodev.agents.projects import Project
from autodev.agents.recipes import Recipe, Trials
from autodev.agents.sandbox import NoSandbox, Sandbox, SandboxUnavailable
from autodev.agents.workspace import GitError, Workspaces
from autodev.agents.workspace.git import Git
from autodev.agents.workspace.mirror import user_config
from autodev.app.cli.terminal import say
from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings
from autodev.app.framework.config.file import ConfigFile
from autodev.handlers.cli.local import cache_folder, config_file, read_config_files
from autodev.handlers.destinations.local import mirror_of
from autodev.handlers.pipeline.agent_runtime import open_environments, start_sandbox
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.settings import BotSettings

_CONFIG_PATHS = (".github/autodev.yml", ".github/autodev.yaml")


@dataclass(frozen=True)
class LocalRepository:
    folder: Path
    commits: Sequence[str]
    settings: BotSettings
    sandbox: Sandbox
    trials: Trials  # On the first of the commits.

    def config(self) -> Config:
        """The configuration in the work tree, so that an edit can be tried before it is committed."""
        return read_config_files([config_file(self.folder)], self.settings)

    async def committed_config(self) -> Config:
        read = self.trials.mirror.reader(self.trials.commit)
        found = [ConfigFile(path, content) for path in _CONFIG_PATHS if (content := await read(path))]
        return read_config_files(found[:1], self.settings)

    async def projects(self, config: Config) -> list[Project]:
        mirror, commit = self.trials.mirror, self.trials.commit
        return await config.projects(await mirror.files(commit), mirror.reader(commit))

    async def choose(self, config: Config, *, always: bool = False) -> Recipe:
        return await replace(self.trials, image=config.image, always=always).choose(await self.projects(config))


@contextlib.asynccontextmanager
async def open_repository(
    folder: Path, refs: Sequence[str], environ: Mapping[str, str], *, cache: Path | None = None, sandboxed: bool = True
) -> AsyncIterator[LocalRepository]:
    if not folder.is_dir():
        raise SetupError(f"{folder} is not a folder. Give a git repository as --repo.")
    git_dir, commits = await _resolve(folder, refs)
    top = Path(git_dir).parent if Path(git_dir).name == ".git" else folder.resolve()
    settings, workspaces = BotSettings.load(environ), Workspaces(cache or cache_folder())
    mirror = mirror_of(workspaces, str(top))
    try:
        sandbox = await start_sandbox(settings, ServiceSettings.load(environ)) if sandboxed else NoSandbox()
        environments = open_environments(settings, environ, sandbox, workspaces)
        async with workspaces.using("command", mirror):
            await mirror.fetch(git_dir, commits)
            trials = Trials(workspaces, environments, mirror, commits[0], settings.test_seconds, progress=say)
            yield LocalRepository(top, commits, settings, sandbox, trials)
    except (SandboxUnavailable, GitError) as error:
        raise SetupError(str(error)) from error


async def _resolve(repo: Path, refs: Sequence[str]) -> tuple[str, list[str]]:
    git = Git(cwd=repo, env=user_config())
    try:
        git_dir = await git.text("rev-parse", "--absolute-git-dir")
    except GitError as error:
        raise SetupError(f"Cannot read {repo} as a git repository: {error}") from error
    commits = []
    for ref in refs:
        try:
            # In two steps, because a suffix would become part of a search such as `:/fix`.
            found = await git.text("rev-parse", "--verify", "--end-of-options", ref)
            commits.append(await git.text("rev-parse", "--verify", f"{found}^{{commit}}"))
        except GitError as error:
            raise SetupError(f"{ref!r} is not a commit in {repo}. Give a branch, a tag or a commit id.") from error
    return git_dir, commits
