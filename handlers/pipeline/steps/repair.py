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
from autodev.app.core.errors import RetryLater
from autodev.app.core.task import State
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

REPAIR_HOLDS = 7 * 86400  # Then one that did not help is made again, since the cause may have been a passing one.
CLAIM_HOLDS = 3600
WAIT_SECONDS = 30


async def repair_recipe(ctx: StepContext) -> None:
    """Make sure that a recipe which fails has had its repair. The task's checkout is left in any state."""
    if not (ctx.runtime.settings.max_setup_usd and ctx.data.config.leaves_recipe_open):
        return
    commit = ctx.data.branch.default_branch_sha
    await ctx.destination.fetch(commit, await set_up_at(ctx))
    if not (await recipe(ctx)).trial.needs_repair or not files_with_tests(await ctx.mirror.files(commit)):
        return
    failed, key = await recipe_at(ctx, commit), await repair_key(ctx)
    if failed.trial.needs_repair and await _claim(ctx, key):
        repair = await _ask(ctx, commit, key, failed)
        await repair_storage(ctx).put(key, {"at": ctx.now, "repair": repair.model_dump()})
    ctx.recipes.clear()  # Another task may have just made it.


async def _claim(ctx: StepContext, key: str) -> bool:
    """Whether this task is to make the repair. While another is making it, this one waits."""
    storage, mine = repair_storage(ctx), {"at": ctx.now, "task": ctx.task.id}
    seen = await storage.get(key, {})
    age = ctx.now - seen.get("at", 0)
    if "repair" in seen and age < REPAIR_HOLDS:
        return False
    others = await ctx.service.tasks.with_ids([seen["task"]] if seen.get("task", ctx.task.id) != ctx.task.id else [])
    is_busy = age < CLAIM_HOLDS and any(task.state.live and task.state != State.PAUSED for task in others)
    if is_busy or await storage.update(key, lambda now: mine if now == seen else now, {}) != mine:
        raise RetryLater(WAIT_SECONDS, "Waiting for another task to repair the tests' set-up.")
    return True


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
