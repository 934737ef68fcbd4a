"""Finds the repository's packages, and prepares a sandbox with their dependencies."""

import json
from dataclasses import replace

from autodev.agents.environment import Environment
from autodev.agents.projects import Project, setup_inputs
from autodev.agents.recipes import Recipe, Trial, TrialResult, Trials
from autodev.agents.roles.setup import ProposedRecipe, Repair
from autodev.app import Storage
from autodev.app.core.logs import logger
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.per_repository import repository_storage
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.decisions import fingerprint, short_fingerprint
from autodev.handlers.views import recipe as recipe_view

log = logger(__name__)


async def set_up_at(ctx: StepContext) -> str:
    """The commit to install from. Set-up has a network and credentials, so it is the base or an approved one."""
    data = ctx.data
    if data.setup.commit and await ctx.mirror.has(data.setup.commit):
        return data.setup.commit
    return (data.cursor and data.cursor.merge) or data.branch.base


async def _projects(ctx: StepContext, commit: str) -> list[Project]:
    if commit not in ctx.projects:
        ctx.projects[commit] = await ctx.data.config.projects(await ctx.mirror.files(commit), ctx.mirror.reader(commit))
    return ctx.projects[commit]


async def project(ctx: StepContext) -> Project:
    """The repository's packages, with nothing run to find them."""
    commit = await set_up_at(ctx)
    return ctx.recipes[commit].project if commit in ctx.recipes else (await _projects(ctx, commit))[0]


def trials(ctx: StepContext, commit: str) -> Trials:
    runtime, image = ctx.runtime, ctx.data.config.image
    seconds = runtime.settings.test_seconds
    return Trials(runtime.workspaces, runtime.environments, ctx.mirror, commit, seconds, image, runtime.progress)


async def recipe(ctx: StepContext) -> Recipe:
    """The recipe that works best, with its environment. The first call for a repository sets it up and tries it."""
    return await recipe_at(ctx, await set_up_at(ctx))


async def recipe_at(ctx: StepContext, commit: str) -> Recipe:
    if commit not in ctx.recipes:
        projects = await _projects(ctx, commit)
        if not ctx.runs_tests:
            return Recipe(projects[0], Environment(ctx.runtime.sandbox), Trial(result=TrialResult.UNTRIED))
        best = await trials(ctx, commit).choose(projects)
        if best.trial.needs_repair and ctx.data.config.leaves_recipe_open:
            best = await _repaired(ctx, commit, best)
        _note(ctx, best.trial)
        ctx.recipes[commit] = best
    return ctx.recipes[commit]


def _note(ctx: StepContext, trial: Trial) -> None:
    """Keep what is wrong with the recipe in the task's data, and log it once."""
    setup, problem = ctx.data.setup, recipe_view.problem(trial)
    output = ctx.service.redact(trial.log) if problem else ""
    if problem and problem != setup.problem:
        log.warning(problem, output=output)
    setup.problem, setup.log = problem, output


async def _repaired(ctx: StepContext, commit: str, failed: Recipe) -> Recipe:
    """The set-up role's recipe, if it has found one and that really does better. The task's data notes which."""
    stored = await repair_storage(ctx).get(await repair_key(ctx))
    ctx.data.setup.repair = repair = Repair.model_validate(stored) if stored else None
    if repair and repair.recipe:
        found = await trials(ctx, commit).choose([await proposed_project(ctx, commit, repair.recipe)])
        if found.trial.reports_tests and found.trial.rank > failed.trial.rank:
            return found
        repair.recipe = None
    return failed


async def proposed_project(ctx: StepContext, commit: str, proposed: ProposedRecipe) -> Project:
    keys = dict(Config.model_validate(proposed.config_keys))
    config = ctx.data.config.model_copy(update={key: keys[key] for key in proposed.config_keys})
    return replace((await config.projects(await ctx.mirror.files(commit), ctx.mirror.reader(commit)))[0], by_model=True)


def repair_storage(ctx: StepContext) -> Storage:
    repository = ctx.task.subject.repository
    return repository_storage(ctx.service, repository) if repository else ctx.storage


async def repair_key(ctx: StepContext) -> str:
    """Where the repair is kept that holds for the default branch's project files as they are."""
    commit = ctx.data.branch.default_branch_sha
    blobs, projects = await ctx.mirror.blobs(commit), await _projects(ctx, commit)
    files = {path for each in projects for path in setup_inputs(each, blobs)}
    files |= {path for each in projects for package in each.packages for path in package.sources.values()}
    return f"recipe-{short_fingerprint(json.dumps([(path, blobs.get(path)) for path in sorted(files)]))}"


async def environment(ctx: StepContext) -> Environment:
    return (await recipe(ctx)).environment


async def changed_dependencies(ctx: StepContext, base: str, commit: str) -> tuple[list[str], str]:
    """The files that set-up reads and that differ from the base's, with a hash of their new content."""
    found, mirror = (await recipe(ctx)).project, ctx.mirror
    if not (ctx.runs_tests and any(each.setup for each in found.packages)):
        return [], ""
    before, after = await mirror.blobs(base), await mirror.blobs(commit)
    changed = [path for path in setup_inputs(found, before | after) if before.get(path) != after.get(path)]
    return changed, fingerprint(json.dumps([(path, after.get(path)) for path in changed]))
