"""What AutoDev would do in a repository. It is read through GitHub's API, with no model and no checkout."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, Field

from autodev.agents.recipes import TrialResult
from autodev.app.core.errors import ConfigError
from autodev.app.core.task import State, Subject
from autodev.app.framework.endpoints import ApiRequest, Fields
from autodev.app.framework.readings import FRESH_SECONDS, Reading, readings
from autodev.app.framework.repositories import Listed, client_for, find_repository
from autodev.app.framework.service import Service
from autodev.app.github.invisible import strip_invisible
from autodev.app.github.models import Issue
from autodev.app.github.repository import Repository
from autodev.app.github.visible import visible
from autodev.handlers.destinations.inspection import ci_exposure, review_lines, ruleset_lines
from autodev.handlers.pipeline.lookup import task_at
from autodev.handlers.pipeline.per_repository import LAST_TRIAL, LastTrial, repository_storage
from autodev.handlers.task.config.file import fetch_config
from autodev.handlers.task.config.model import CAPPED, Config, EffectiveConfig
from autodev.handlers.task.decisions import short_fingerprint
from autodev.handlers.task.exposure import Exposure, names_of, unaccepted
from autodev.handlers.task.settings import BotSettings
from autodev.handlers.views import exposure
from autodev.handlers.views import recipe as recipe_view
from autodev.handlers.views.recipe import RecipePart

DEFAULT, OPERATOR = "default", "operator"
STARTER_BRANCH = "autodev/configuration"
# Of the open issues and pull requests, which GitHub lists together.
NEWEST, MOST_ISSUES = 100, 20


class Setting(BaseModel):
    key: str
    value: Any
    source: str = Field(description="The file that sets it, `operator` or `default`.")


class CiAccess(BaseModel):
    verdict: Literal["no_ci", "safe", "accepted", "exposed"] = Field(description="If `exposed`, each push waits.")
    names: list[str] = Field([], description="All that CI gives to AutoDev's branches, as `ci_secrets` names it.")
    causes: list[str] = []
    to_accept: str = Field("", description="The line for autodev.yml.")


class Rule(BaseModel):
    text: str
    cure: str = Field(description="Empty if nothing is wrong.")


class Starter(BaseModel):
    number: int
    url: str
    state: str = Field(description="`open`, `merged` or `closed`.")


class Inspection(BaseModel):
    settings: list[Setting]
    notes: list[str]
    has_own_file: bool
    is_empty: bool
    recipe: list[RecipePart] = Field(description="As the files suggest it now.")
    runs_tests: bool = Field(description="False without a sandbox, or with `local_tests` off.")
    ci: CiAccess
    rules: list[Rule]
    starter: Starter | None = Field(description="The pull request with a starting configuration.")


class OpenIssue(BaseModel):
    number: int
    title: str
    body: str
    author: str
    url: str
    version: str = Field(description="Of the title and the body.")
    task_id: str | None = None
    task_state: State | None = None


class TrialReport(BaseModel):
    result: TrialResult
    summary: str
    cure: str
    failing: list[str]
    log: str
    recipe: list[RecipePart]
    commit: str
    at: float


class RepositoryReport(BaseModel):
    id: int
    name: str
    github: str | None = Field(description="Why what comes from GitHub is missing or old, if so.")
    read_at: float | None = Field(description="When GitHub last answered.")
    config_error: str | None = None
    inspection: Inspection | None = None
    issues: list[OpenIssue] | None = Field(None, description=f"The newest {MOST_ISSUES} that are open.")
    last_trial: TrialReport | None = Field(description="The last time that the tests were tried on the base.")
    trial_task_id: str | None = Field(description="A trial that is under way.")


@dataclass(frozen=True)
class Seen:
    """All that is read from GitHub. A wrong configuration leaves only its faults to report."""

    repo: Repository
    inspection: Inspection | str
    issues: list[Issue]


def settings_of(effective: EffectiveConfig) -> list[Setting]:
    """Each key with its value and where that comes from. Blocked paths add up, so they always name the operator."""
    sources = dict.fromkeys((*CAPPED, "blocked_paths"), OPERATOR) | dict(effective.sources)
    if "blocked_paths" in effective.sources:
        sources["blocked_paths"] += f", and {OPERATOR}"
    values = effective.config.model_dump(mode="json")
    return [Setting(key=key, value=value, source=sources.get(key, DEFAULT)) for key, value in sorted(values.items())]


def ci_access(found: set[Exposure] | None, config: Config) -> CiAccess:
    if not found:
        return CiAccess(verdict="no_ci" if found is None else "safe")
    if not (held := unaccepted(found, config.ci_secrets)):
        return CiAccess(verdict="accepted", names=names_of(found), causes=exposure.causes(sorted(found)))
    line = exposure.line(held, config.ci_secrets)
    return CiAccess(verdict="exposed", names=names_of(found), causes=exposure.causes(held), to_accept=line)


def version_of(issue: Issue) -> str:
    return short_fingerprint(issue.title, issue.body)


def trial_key(repository_id: int) -> str:
    return f"trial:{repository_id}"


def has_own_file(paths: list[str]) -> bool:
    return any(path.lower() in (".github/autodev.yml", ".github/autodev.yaml") for path in paths)


async def find_starter(repo: Repository) -> Starter | None:
    if (pull := await repo.pulls.from_branch(STARTER_BRANCH)) is None:
        return None
    url = f"{repo.hosts.web}/{repo.ref.name}/pull/{pull.number}"
    return Starter(number=pull.number, url=url, state="merged" if pull.merged else pull.state)


async def _inspect(service: Service, repo: Repository) -> Inspection | str:
    try:
        effective, info, paths = await asyncio.gather(fetch_config(service, repo), repo.info(), repo.paths())
    except ConfigError as error:
        return error.details
    config, base = effective.config, effective.config.base_branch or info.default_branch
    projects, exposed, ruleset, review, starter = await asyncio.gather(
        config.projects(paths, repo.read),
        ci_exposure(repo, base, info.default_branch) if paths else asyncio.sleep(0),
        ruleset_lines(repo),
        review_lines(repo, config, base),
        find_starter(repo),
    )
    return Inspection(
        settings=settings_of(effective),
        notes=list(effective.notes),
        has_own_file=has_own_file(paths),
        is_empty=not paths,
        recipe=recipe_view.project_parts(projects[0]),
        runs_tests=config.local_tests and service.settings_of(BotSettings).sandbox != "none",
        ci=ci_access(exposed, config),
        rules=[Rule(text=line, cure=cure) for lines, cure in (ruleset, review) for line in lines],
        starter=starter,
    )


async def _look(service: Service, listed: Listed) -> Seen:
    repo = await client_for(service, listed)
    inspection, issues = await asyncio.gather(_inspect(service, repo), repo.issues.latest(NEWEST))
    return Seen(repo, inspection, issues[:MOST_ISSUES])


def outdate(service: Service, repository_id: int) -> None:
    service.resource(readings).outdate((Seen, repository_id))


async def _open_issue(service: Service, repo: Repository, issue: Issue) -> OpenIssue:
    task = await task_at(service, Subject.issue(repo.ref, issue.number))
    return OpenIssue(
        number=issue.number,
        title=strip_invisible(issue.title),
        body=visible(issue.body),
        author=issue.user.login,
        url=f"{repo.hosts.web}/{repo.ref.name}/issues/{issue.number}",
        version=version_of(issue),
        task_id=task.id if task else None,
        task_state=task.state if task else None,
    )


async def _last_trial(service: Service, listed: Listed) -> TrialReport | None:
    if (stored := await repository_storage(service, listed).get(LAST_TRIAL)) is None:
        return None
    trial = LastTrial.model_validate(stored).trial
    words = {"summary": recipe_view.outcome(trial), "cure": recipe_view.cure(trial)}
    return TrialReport.model_validate(stored | stored["trial"] | words)


async def report_on(service: Service, listed: Listed, max_age: float) -> tuple[RepositoryReport, Reading[Seen]]:
    reading = await service.resource(readings).get((Seen, listed.id), partial(_look, service, listed), max_age)
    trials = await service.tasks.about(trial_key(listed.id))
    report = RepositoryReport(
        id=listed.id,
        name=listed.name,
        github=reading.trouble or None,
        read_at=reading.read_at,
        last_trial=await _last_trial(service, listed),
        trial_task_id=next((task.id for task in trials if task.state.live), None),
    )
    if seen := reading.value:
        report.issues = [await _open_issue(service, seen.repo, issue) for issue in seen.issues]
        if isinstance(seen.inspection, str):
            report.config_error = seen.inspection
        else:
            report.inspection = seen.inspection
    return report, reading


async def get_repository(request: ApiRequest[Fields]) -> RepositoryReport:
    """A repository's settings with their sources, its test recipe, what its CI exposes, and its open issues.

    It answers within seconds. If GitHub is down or slow, `github` says so: ask again.
    """
    listed = await find_repository(request.service, request.viewer, request.id)
    return (await report_on(request.service, listed, FRESH_SECONDS))[0]
