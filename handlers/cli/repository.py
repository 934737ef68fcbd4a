"""Opens a local repository for the commands that run its tests, with the caches that all local commands share."""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from autodev.agents.environment import Environments
from autodev.agents.recipes import Recipe, Trials
from autodev.agents.sandbox import Sandbox, SandboxUnavailable
from autodev.agents.workspace import GitError, Mirror, Workspaces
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
class Tester:
    """Sets repositories up and tries their tests, for a command at a terminal."""

    settings: BotSettings
    sandbox: Sandbox
    workspaces: Workspaces
    environments: Environments

    async def choose(self, mirror: Mirror, commit: str, config: Config, *, always: bool = False) -> Recipe:
        seconds = self.settings.test_seconds
        trials = Trials(self.workspaces, self.environments, mirror, commit, seconds, config.image, say, always)
        return await trials.choose(await config.projects(await mirror.files(commit), mirror.reader(commit)))


async def open_tester(environ: Mapping[str, str], cache: Path | None = None, sandbox: Sandbox | None = None) -> Tester:
    settings, workspaces = BotSettings.load(environ), Workspaces(cache or cache_folder())
    try:
        sandbox = sandbox or await start_sandbox(settings, ServiceSettings.load(environ))
    except SandboxUnavailable as error:
        raise SetupError(str(error)) from error
    return Tester(settings, sandbox, workspaces, open_environments(settings, environ, sandbox, workspaces))


@dataclass(frozen=True)
class LocalRepository:
    folder: Path
    mirror: Mirror
    commits: Sequence[str]
    tester: Tester

    def config(self) -> Config:
        """The configuration in the work tree, so that an edit can be tried before it is committed."""
        return read_config_files([config_file(self.folder)], self.tester.settings)

    async def committed_config(self) -> Config:
        read = self.mirror.reader(self.commits[0])
        found = [ConfigFile(path, content) for path in _CONFIG_PATHS if (content := await read(path))]
        return read_config_files(found[:1], self.tester.settings)

    async def choose(self, config: Config, *, always: bool = False) -> Recipe:
        """The recipe for the first of the commits."""
        return await self.tester.choose(self.mirror, self.commits[0], config, always=always)


@contextlib.asynccontextmanager
async def open_repository(
    folder: Path,
    refs: Sequence[str],
    environ: Mapping[str, str],
    cache: Path | None = None,
    sandbox: Sandbox | None = None,
) -> AsyncIterator[LocalRepository]:
    git_dir, commits = await resolve(folder, refs)
    top = Path(git_dir).parent if Path(git_dir).name == ".git" else folder.resolve()
    tester = await open_tester(environ, cache, sandbox)
    mirror = mirror_of(tester.workspaces, str(top))
    try:
        async with tester.workspaces.using("command", mirror):
            await mirror.fetch(git_dir, commits)
            yield LocalRepository(top, mirror, commits, tester)
    except (SandboxUnavailable, GitError) as error:
        raise SetupError(str(error)) from error


async def resolve(repo: Path, refs: Sequence[str]) -> tuple[str, list[str]]:
    """A repository's git folder, and the commit that each of `refs` names."""
    if not repo.is_dir():
        raise SetupError(f"{repo} is not a folder. Give a git repository as --repo.")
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
