"""Keeping every worker busy."""

import contextlib

from autodev.app.testing.model import Gate
from support.world import PLANNER, plan


@contextlib.asynccontextmanager
async def all_workers_busy(world, repo):
    """For a service with `AUTODEV_CONCURRENCY=1`. Webhooks are still handled."""
    world.model.script(PLANNER, gate := Gate(), plan(question="And this?"), about="Another")
    world.labelled(repo, title="Another")
    await gate.reached.wait()
    yield
    gate.release()
    await world.settle()
