"""Finds the repository's packages, and prepares a sandbox with their dependencies."""

import json

from autodev.agents.environment import Environment
from autodev.agents.projects import Project, setup_inputs
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.task.decisions import fingerprint


async def _set_up_at(ctx: StepContext) -> str:
    """The commit to install from. Set-up has a network and credentials, so it is the base or an approved one."""
    data = ctx.data
    if data.setup.commit and await ctx.mirror.has(data.setup.commit):
        return data.setup.commit
    return (data.cursor and data.cursor.merge) or data.branch.base


async def project(ctx: StepContext) -> Project:
    mirror, commit = ctx.mirror, await _set_up_at(ctx)
    if commit not in ctx.projects:
        ctx.projects[commit] = await ctx.data.config.project(await mirror.files(commit), mirror.reader(commit))
    return ctx.projects[commit]


async def environment(ctx: StepContext) -> Environment:
    mirror, runtime = ctx.mirror, ctx.runtime
    if not ctx.data.config.local_tests:
        return Environment(runtime.sandbox)
    return await runtime.environments.prepare(
        mirror.path.stem,
        mirror,
        await _set_up_at(ctx),
        await project(ctx),
        image=ctx.data.config.image,
        progress=runtime.progress,
    )


async def changed_dependencies(ctx: StepContext, base: str, commit: str) -> tuple[list[str], str]:
    """The files that set-up reads and that differ from the base's, with a hash of their new content."""
    found, mirror = await project(ctx), ctx.mirror
    if not (ctx.runs_tests and any(each.setup for each in found.packages)):
        return [], ""
    before, after = await mirror.blobs(base), await mirror.blobs(commit)
    changed = [path for path in setup_inputs(found, before | after) if before.get(path) != after.get(path)]
    return changed, fingerprint(json.dumps([(path, after.get(path)) for path in changed]))
