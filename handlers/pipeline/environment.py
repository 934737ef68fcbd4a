"""Finds the repository's packages, and prepares a sandbox with their dependencies."""

import json

from autodev.agents.environment import Environment
from autodev.agents.projects import Project, setup_inputs
from autodev.agents.recipes import Recipe, Trial, TrialResult, Trials
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.task.decisions import fingerprint


async def _set_up_at(ctx: StepContext) -> str:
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
    commit = await _set_up_at(ctx)
    return ctx.recipes[commit].project if commit in ctx.recipes else (await _projects(ctx, commit))[0]


def trials(ctx: StepContext, commit: str) -> Trials:
    runtime, image = ctx.runtime, ctx.data.config.image
    seconds = runtime.settings.test_seconds
    return Trials(runtime.workspaces, runtime.environments, ctx.mirror, commit, seconds, image, runtime.progress)


async def recipe(ctx: StepContext) -> Recipe:
    """The recipe that works best, with its environment. The first call for a repository sets it up and tries it."""
    commit = await _set_up_at(ctx)
    if commit not in ctx.recipes:
        projects = await _projects(ctx, commit)
        if not ctx.runs_tests:
            return Recipe(projects[0], Environment(ctx.runtime.sandbox), Trial(result=TrialResult.UNTRIED))
        ctx.recipes[commit] = await trials(ctx, commit).choose(projects)
    return ctx.recipes[commit]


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
