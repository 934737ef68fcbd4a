"""Finds the repository's packages, and prepares a sandbox with their dependencies."""

import json
from dataclasses import replace

from autodev.agents.environment import Environment
from autodev.agents.projects import Project, recipe_files, setup_inputs
from autodev.agents.recipes import Recipe, Trial, TrialResult, Trials
from autodev.agents.roles.setup import ProposedRecipe, Repair
from autodev.app import Storage
from autodev.app.core.logs import logger
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.per_repository import LAST_TRIAL, LastTrial, repository_storage
from autodev.handlers.task.config.model import Config
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.decisions import fingerprint, short_fingerprint
from autodev.handlers.task.foreign import Route
from autodev.handlers.views import recipe as recipe_view

log = logger(__name__)


async def set_up_at(ctx: StepContext) -> str:
    """The commit to install from. Set-up has a network and credentials, so it is the base or an approved one."""
    data = ctx.data
    if data.setup.commit and await ctx.mirror.has(data.setup.commit):
        return data.setup.commit
    return trusted_base(data)


def trusted_base(data: TaskData) -> str:
    """The last commit below the change that writers have pushed. A fork's own commits are nobody's to vouch for."""
    fork = data.foreign_by(Route.SUGGEST)
    return fork.fork_point if fork else (data.cursor and data.cursor.merge) or data.branch.base


async def _projects(ctx: StepContext, commit: str) -> list[Project]:
    config, known = ctx.data.config, ctx.runtime.projects
    key = await ctx.mirror.tree(commit), config.model_dump_json()
    if (found := known.get(key)) is None:
        found = known[key] = await config.projects(await ctx.mirror.files(commit), ctx.mirror.reader(commit))
    return found


async def project(ctx: StepContext) -> Project:
    """The repository's packages, with nothing run to find them."""
    commit = await set_up_at(ctx)
    return ctx.recipes[commit].project if commit in ctx.recipes else (await _projects(ctx, commit))[0]


def trials(ctx: StepContext, commit: str, *, always: bool = False) -> Trials:
    runtime, image = ctx.runtime, ctx.data.config.image
    seconds = runtime.settings.test_seconds
    return Trials(
        runtime.workspaces, runtime.environments, ctx.mirror, commit, seconds, image, runtime.progress, always
    )


async def recipe(ctx: StepContext, *, always: bool = False) -> Recipe:
    """The recipe that works best, with its environment. The task's data notes what is wrong with it."""
    best, setup = await recipe_at(ctx, await set_up_at(ctx), always=always), ctx.data.setup
    problem = recipe_view.problem(best.trial)
    output = ctx.service.redact(best.trial.log) if problem else ""
    if problem and problem != setup.problem:
        log.warning(problem, output=output)
    setup.problem, setup.log, setup.repair = problem, output, None
    if (best.project.by_model or best.trial.needs_repair) and (repair := await stored_repair(ctx)):
        setup.repair = repair if best.project.by_model else repair.model_copy(update={"recipe": None})
    return best


async def recipe_at(ctx: StepContext, commit: str, *, always: bool = False) -> Recipe:
    """The first call for a repository sets it up and tries it. What the set-up role has found is tried first."""
    if not ctx.runs_tests:
        bare = Environment(ctx.runtime.sandbox)
        return Recipe((await _projects(ctx, commit))[0], bare, Trial(result=TrialResult.UNTRIED))
    if commit not in ctx.recipes:
        tried, repair, trying = list[Recipe](), await stored_repair(ctx), trials(ctx, commit, always=always)
        if repair and repair.recipe:
            found = await trying.choose([await proposed_project(ctx, commit, repair.recipe)])
            tried += [found] if found.trial.reports_tests else []
        if not tried or tried[0].trial.has_problem:
            tried.insert(0, await trying.choose(await _projects(ctx, commit)))
        ctx.recipes[commit] = max(tried, key=lambda each: each.trial.rank)
    return ctx.recipes[commit]


async def note_trial(ctx: StepContext, found: Recipe) -> None:
    """Keep what came of trying the recipe on the base, for the repository's page on any node."""
    if (repository := ctx.task.subject.repository) is None or found.trial.result == TrialResult.UNTRIED:
        return
    trial, parts = found.trial.model_dump(exclude={"baseline"}), recipe_view.project_parts(found.project)
    last = LastTrial(trial=ctx.service.redact.within(trial), recipe=parts, commit=ctx.data.branch.base, at=ctx.now)
    await repository_storage(ctx.service, repository).put(LAST_TRIAL, last.model_dump(mode="json"))


async def proposed_project(ctx: StepContext, commit: str, proposed: ProposedRecipe) -> Project:
    """A model's recipe. The maintainers' own services, variables and toolchains hold in it too."""
    own, model = ctx.data.config, Config.model_validate(proposed.config_keys)
    keys = {
        "setup": model.setup,
        "test_command": model.test_command,
        "services": own.services or model.services,
        "variables": {**(model.variables or {}), **(own.variables or {})} or None,
        "toolchains": [*(model.toolchains or ()), *(own.toolchains or ())] or None,
    }
    projects = await own.model_copy(update=keys).projects(await ctx.mirror.files(commit), ctx.mirror.reader(commit))
    return replace(projects[0], by_model=True)


async def stored_repair(ctx: StepContext) -> Repair | None:
    if not ctx.data.config.leaves_recipe_open:
        return None
    stored = await repair_storage(ctx).get(await repair_key(ctx), {})
    return Repair.model_validate(stored["repair"]) if "repair" in stored else None


def repair_storage(ctx: StepContext) -> Storage:
    repository = ctx.task.subject.repository
    return repository_storage(ctx.service, repository) if repository else ctx.storage


async def repair_key(ctx: StepContext) -> str:
    """Where the repair is kept that holds for the default branch's project files as they are."""
    commit = ctx.data.branch.default_branch_sha
    await ctx.destination.fetch(commit)
    blobs, config = await ctx.mirror.blobs(commit), ctx.data.config
    files = [(path, blobs[path]) for path in recipe_files(await _projects(ctx, commit), blobs)]
    settings = [config.services, config.variables, config.toolchains, config.image]
    return f"recipe-{short_fingerprint(json.dumps([files, settings]))}"


async def environment(ctx: StepContext) -> Environment:
    return (await recipe(ctx)).environment


async def changed_dependencies(ctx: StepContext, base: str, commit: str) -> tuple[list[str], str]:
    """The files that set-up reads and that differ from the base's, with a hash of their new content."""
    found, mirror = (await recipe(ctx)).project, ctx.mirror
    if not (ctx.runs_tests and any(each.setup for each in found.packages)):
        return [], ""
    before, after = await mirror.blobs(base), await mirror.blobs(commit)
    changed = [path for path in setup_inputs(found, before | after) if before.get(path) != after.get(path)]
    if changed:  # The recipe will be read from that commit, so all that has a say in it must be approved too.
        files = recipe_files([*await _projects(ctx, base), *await _projects(ctx, commit)], before | after)
        changed += [path for path in files if before.get(path) != after.get(path) and path not in changed]
    return changed, fingerprint(json.dumps([(path, after.get(path)) for path in changed]))
