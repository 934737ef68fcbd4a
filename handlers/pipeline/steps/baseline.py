"""Keeps the tests' results on the base for the evidence, and gets them while the planner thinks."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from autodev.agents.evidence import Baseline
from autodev.agents.evidence.results import run_key
from autodev.agents.evidence.running import run_suite
from autodev.agents.recipes import Recipe
from autodev.agents.recipes.recipe import LONG_SECONDS
from autodev.agents.sandbox import SandboxUnavailable
from autodev.agents.workspace import GitError
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.pipeline.environment import trusted_base

HEAD_START = 2  # Seconds in which the planner gets its own checkout, and a stored conversation is replayed.


async def load_baseline(ctx: StepContext, base: str, used: Recipe) -> Baseline:
    baseline = Baseline.model_validate_json(await ctx.storage.blob(_name(ctx, base, used)) or b"{}")
    return Baseline(runs=used.trial.baseline.runs | baseline.runs)


async def save_baseline(ctx: StepContext, base: str, used: Recipe, baseline: Baseline) -> None:
    await ctx.storage.put_blob(_name(ctx, base, used), baseline.model_dump_json().encode())


def _name(ctx: StepContext, base: str, used: Recipe) -> str:
    return ctx.name(f"baseline-{base}-{used.environment.key[:16]}")


@contextlib.asynccontextmanager
async def running_base(ctx: StepContext, used: Recipe) -> AsyncIterator[None]:
    """Run the base's tests beside the block, in a checkout of their own. What has not ended with it is given up.

    Only a base that writers have pushed is run, and only suites that the recipe's trial has seen to be short.
    """
    base, trial = ctx.data.branch.base, used.trial
    is_short = trial.reports_tests and trial.test_seconds < LONG_SECONDS and not trial.too_long
    if not (is_short and base == trusted_base(ctx.data)):
        yield
        return
    baseline = await load_baseline(ctx, base, used)
    known, name = len(baseline.runs), f"base-{ctx.task.id}"
    running = asyncio.create_task(_run_missing(ctx, name, used, baseline))
    try:
        yield
    finally:
        running.cancel()
        await asyncio.wait([running])
        await ctx.runtime.workspaces.remove(name)
    if len(baseline.runs) > known:
        await save_baseline(ctx, base, used, baseline)


async def _run_missing(ctx: StepContext, name: str, used: Recipe, baseline: Baseline) -> None:
    runtime, base = ctx.runtime, ctx.data.branch.base
    await ctx.service.clock.sleep_until(ctx.now + HEAD_START)
    with contextlib.suppress(GitError, OSError, SandboxUnavailable):  # The evidence makes the run itself, and says why.
        tree = await ctx.mirror.tree(base)
        for suite in used.suites([]):
            if (key := run_key(tree, suite.id)) not in baseline.runs:
                checkout = await runtime.workspaces.checkout(name, ctx.mirror, base)
                # Without a sandbox, commands take turns, so a base that hangs would hold up the planner's.
                seconds = min(runtime.settings.test_seconds, 2 * LONG_SECONDS)
                run = await run_suite(used.environment.sandbox, checkout, suite, seconds)
                baseline.runs |= {key: run} if run.finished else {}
