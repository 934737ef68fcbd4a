"""Has the set-up role look for a recipe where the rules have found none that works.

It works on the default branch, and is told nothing of the task. What it finds is stored with the repository.
"""

from pydantic import ValidationError

from autodev.agents.evidence.layout import files_with_tests
from autodev.agents.recipes import Recipe
from autodev.agents.roles.repository_facts import read_instructions
from autodev.agents.roles.setup import ProposedRecipe, Repair, setup_input, trying
from autodev.agents.tools import ToolError
from autodev.agents.tools.base import explain
from autodev.handlers.pipeline.agent import run_role
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.environment import (
    proposed_project,
    recipe,
    recipe_at,
    repair_key,
    repair_storage,
    set_up_at,
    trials,
)
from autodev.handlers.pipeline.spending import CapReached
from autodev.handlers.task.budget import Cap
from autodev.handlers.task.config.model import Config
from autodev.handlers.views import recipe as view


async def repair_recipe(ctx: StepContext) -> None:
    """Make sure that a recipe which fails has had its one repair. The task's checkout is left in any state."""
    if not (ctx.runtime.settings.max_setup_usd and ctx.data.config.leaves_recipe_open):
        return
    commit = ctx.data.branch.default_branch_sha
    await ctx.destination.fetch(commit, await set_up_at(ctx))
    if not (await recipe(ctx)).trial.needs_repair or not files_with_tests(await ctx.mirror.files(commit)):
        return
    failed, key, storage = await recipe_at(ctx, commit), await repair_key(ctx), repair_storage(ctx)
    if failed.trial.needs_repair and not await storage.get(key):
        await storage.put(key, (await _ask(ctx, commit, key, failed)).model_dump())
        ctx.recipes.clear()


async def _ask(ctx: StepContext, commit: str, key: str, failed: Recipe) -> Repair:
    async def attempt(proposed: ProposedRecipe) -> str:
        if fault := _fault(proposed):
            raise ToolError(fault)
        project = await proposed_project(ctx, commit, proposed)
        return view.for_setup_role((await trials(ctx, commit).choose([project])).trial)

    instructions, files = await read_instructions(ctx.mirror, commit), await ctx.mirror.files(commit)
    tried = "\n".join(view.project_lines(failed.project))
    told = setup_input(instructions, files, tried, view.for_setup_role(failed.trial), _fault)
    cap = Cap("agent", f"setup:{ctx.task.id}:{key}", ctx.runtime.settings.max_setup_usd)
    try:
        return await run_role(ctx, ctx.name(key), trying(attempt), told, await ctx.checkout(commit), caps=[cap])
    except CapReached as reached:
        if reached.cap != cap:
            raise
    except StopStep:  # It came to no result. The task goes on without its tests, as it would have.
        pass
    return Repair(cause=view.NO_REPAIR)


def _fault(proposed: ProposedRecipe) -> str | None:
    """Why autodev.yml could not hold it, if so."""
    try:
        Config.model_validate(proposed.config_keys)
    except ValidationError as error:
        return explain(error)
    return None
