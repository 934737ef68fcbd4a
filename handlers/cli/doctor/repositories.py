"""What AutoDev would do in each repository, found without a model."""

from collections import defaultdict
from collections.abc import Mapping

from autodev.agents.recipes import suites_of
from autodev.agents.workspace import GitError
from autodev.app.cli.terminal import say
from autodev.app.core.clock import Clock
from autodev.app.core.errors import ConfigError, Refused, RetryLater
from autodev.app.core.settings import ServiceSettings
from autodev.app.framework.config.file import fetch_files
from autodev.app.framework.diagnosis import Diagnosis
from autodev.app.github.api import NoAccess, Unavailable
from autodev.app.github.app import open_app
from autodev.app.github.repository import Repository
from autodev.app.ops.doctor import GITHUB_CURE
from autodev.handlers.bot import router
from autodev.handlers.cli.local import with_local_sandbox
from autodev.handlers.cli.repository import Tester, open_tester
from autodev.handlers.destinations.base import DestinationError
from autodev.handlers.destinations.github import OnGitHub
from autodev.handlers.destinations.inspection import ci_exposure, review_lines, ruleset_lines
from autodev.handlers.task.config.file import read_config
from autodev.handlers.task.config.model import Config, ConfigKeys, EffectiveConfig, file_model
from autodev.handlers.task.exposure import Exposure, names_of, unaccepted
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.views import exposure
from autodev.handlers.views import recipe as recipe_view

GITHUB_FAULTS = (Refused, Unavailable, RetryLater, NoAccess)


async def check_repositories(environ: Mapping[str, str], owner: str | None, *, run: bool = True) -> list[Diagnosis]:
    operator, findings = BotSettings.load(environ), []
    tester = await open_tester(await with_local_sandbox(environ)) if run else None
    async with open_app(ServiceSettings.load(environ), Clock()) as app:
        try:
            for installation in await app.installations():
                login = installation["account"].get("login", "")
                if installation.get("suspended_at") or (owner and owner.lower() != login.lower()):
                    continue
                refs = await app.repositories(installation["id"])
                if all(ref.name != f"{login}/.github" for ref in refs):
                    unread = "the App is not on a `.github` repository, so a private one is not read"
                    findings.append(Diagnosis(login, unread))
                for ref in refs:
                    if await app.allows(ref.name):
                        findings.append(await _report(app.repository(ref), operator, tester))
                    else:
                        findings.append(Diagnosis(ref.name, "left alone: it is not in AUTODEV_ALLOWED_REPOS"))
        except GITHUB_FAULTS as error:
            findings.append(Diagnosis("GitHub", str(error), GITHUB_CURE))
    return findings or [Diagnosis("repositories", "none found", "Install the App on a repository.")]


async def _report(repo: Repository, operator: BotSettings, tester: Tester | None) -> Diagnosis:
    try:
        files = await fetch_files(repo, "autodev")
        return await _describe(repo, read_config(files, operator, file_model(router.supplied(ConfigKeys))), tester)
    except ConfigError as error:
        return Diagnosis(repo.ref.name, error.details, "Mend the file; `autodev check-config FILE` checks it.")
    except (Refused, Unavailable, NoAccess, GitError, DestinationError) as error:
        return Diagnosis(repo.ref.name, str(error), "Run `autodev doctor` to check the App's permissions.")


async def _recipe_lines(repo: Repository, config: Config, paths: list[str], tester: Tester | None) -> list[str]:
    """The recipe for the repository's tests and, given a sandbox, what came of trying it on the base."""
    if tester and paths and tester.sandbox.executes and config.local_tests:
        say(f"Trying the tests of {repo.ref.name}")
        github = OnGitHub(tester.workspaces, repo)
        async with tester.workspaces.using("command", github.mirror):
            base = await github.find_base(config.base_branch)
            recipe = await tester.choose(github.mirror, base.commit, config, always=True)
        project, tried = recipe.project, list(recipe_view.trial_lines(recipe))
    else:
        project, tried = (await config.projects(paths, repo.read))[0], []
    command = ", ".join(suite.id for suite in suites_of(project))
    return [
        f"test command: {command or 'none found, so only CI will test'}",
        *recipe_view.project_lines(project),
        *tried,
    ]


async def _describe(repo: Repository, effective: EffectiveConfig, tester: Tester | None) -> Diagnosis:
    paths = await repo.paths()
    lines = [*_origins(effective), *effective.notes, *await _recipe_lines(repo, effective.config, paths, tester)]
    ruleset, cure = await ruleset_lines(repo)
    lines += ruleset
    default = (await repo.info()).default_branch
    base = effective.config.base_branch or default
    lines += _ci_lines(await ci_exposure(repo, base, default), effective.config) if paths else []
    review, review_cure = await review_lines(repo, effective.config, base)
    return Diagnosis(repo.ref.name, "\n".join([*lines, *review]), f"{cure} {review_cure}".strip())


def _origins(effective: EffectiveConfig) -> list[str]:
    by_file = defaultdict(list)
    for key, source in effective.sources.items():
        by_file[source].append(key if key == "blocked_paths" else f"{key}={str(getattr(effective.config, key))[:60]}")
    return [f"from {source}: {', '.join(keys)}" for source, keys in by_file.items()] or ["the defaults"]


def _ci_lines(found: set[Exposure] | None, config: Config) -> list[str]:
    if found is None:
        return []
    if held := unaccepted(found, config.ci_secrets):
        return [
            "CI: every push waits for a writer's approval",
            *(f"  {cause}" for cause in exposure.causes(held)),
            f"  to accept that for good: {exposure.line(held, config.ci_secrets)}",
        ]
    if found:
        return [f"CI: runs unread changes with what `ci_secrets` accepts: {', '.join(names_of(found))}"]
    return ["CI: gives AutoDev's branches no secret, token that can write or self-hosted runner"]
