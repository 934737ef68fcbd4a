"""A kind of task whose one step is the test's own function."""

import asyncio

from autodev.app import Router
from autodev.app.core.task import Outcome, Progress, RepositoryRef, State, Subject
from autodev.app.framework.steps import Kind

DONE = Outcome(State.COMPLETED, Progress({}))


async def nothing(*_):
    pass


def chores(step, publish=nothing):
    router = Router()
    router.supply(Kind("chore", {State.RUNNING: step}, publish, nothing, nothing, first=State.RUNNING))
    return router


async def start_chore(service, installation=1, repository=1, number=1, cause=None):
    subject = Subject.issue(RepositoryRef(installation, repository, "acme/x"), number)
    return await service.tasks.start("chore", subject, {}, by="maintainer", cause=cause or subject.key)


async def eventually(condition):
    """For what another process does. The test's time limit ends the wait."""
    while not (found := await value if asyncio.iscoroutine(value := condition()) else value):
        await asyncio.sleep(0.05)
    return found
