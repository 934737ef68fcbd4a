"""The repository's packages, and a sandbox with their dependencies."""

import hashlib
import json

from autodev.agents.environment import Environment
from autodev.agents.projects import Project
from autodev.agents.projects.changes import setup_inputs
from autodev.handlers.config.projects import describe_project
from autodev.handlers.steps.run import Run

MAX_PROJECT_FILE = 4 * 2**20


async def _set_up_at(run: Run) -> str:
    """Set-up has a network and credentials, so it runs only on the base, or on what a writer has approved."""
    work = run.work
    if work.setup.commit and await run.destination.mirror.has(work.setup.commit):
        return work.setup.commit
    return (work.cursor and work.cursor.merge) or work.base


async def project(run: Run) -> Project:
    mirror, commit = run.destination.mirror, await _set_up_at(run)
    if commit not in run.projects:
        run.projects[commit] = await describe_project(
            run.work.config, await mirror.files(commit), lambda path: mirror.read(commit, path, MAX_PROJECT_FILE)
        )
    return run.projects[commit]


async def environment(run: Run) -> Environment:
    mirror, shop = run.destination.mirror, run.shop
    if not run.work.config.local_tests:
        return Environment(shop.sandbox)
    return await shop.environments.prepare(
        mirror.path.stem,
        mirror,
        await _set_up_at(run),
        await project(run),
        image=run.work.config.image,
        progress=shop.progress,
    )


async def changed_dependencies(run: Run, base: str, commit: str) -> tuple[list[str], str]:
    """The files that set-up reads and that differ from the base's, with a hash of their new content."""
    found, mirror = await project(run), run.destination.mirror
    if not (run.shop.sandbox.executes and run.work.config.local_tests and any(each.setup for each in found.packages)):
        return [], ""
    before, after = await mirror.blobs(base), await mirror.blobs(commit)
    changed = [path for path in setup_inputs(found, before | after) if before.get(path) != after.get(path)]
    return changed, hashlib.sha256(json.dumps([(path, after.get(path)) for path in changed]).encode()).hexdigest()
