"""Watches waiting pull requests a repository at a time, and wakes a task only where something has changed."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from autodev.app import Context, Router
from autodev.app.core.errors import Ignored
from autodev.app.core.task import State, Task
from autodev.app.framework.router import Announces
from autodev.app.framework.service import Service
from autodev.app.github.api import NoAccess
from autodev.app.github.graphql import PAGE
from autodev.app.github.repository import Repository
from autodev.handlers.task import timing
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.glancing import TaskGlance, numbers_of

# Repositories take turns through the hour, so that GitHub is not asked about all of them at once.
TURN_SECONDS = 900
MOST_REPOSITORIES = 1_000_000
# GitHub starts to work out whether a pull request conflicts when it is asked. These are the waits before each try.
CONFLICT_WAITS = (0, 0, 10)
# After a merge: how many of the others are glanced at, and how many that a glance cannot vouch for are woken.
AFTER_MERGE, UNSURE_AFTER_MERGE = PAGE // 2, 5
NO_CHANGE = "No waiting pull request has changed."

Waiting = Sequence[tuple[Task, TaskData]]

router = Router()
router.supply(Announces(["pulls_due"], private=True))


async def glance_at(
    service: Service, repo: Repository, waiting: Waiting, waits: Sequence[float] = CONFLICT_WAITS
) -> dict[str, TaskGlance]:
    """A glance for each task that GraphQL answers for, by its id."""
    asked = list(dict.fromkeys(number for task, data in waiting for number in numbers_of(task, data)))
    glances = {}
    for seconds in waits:
        if asked and seconds:
            await service.clock.sleep(seconds)
        glances.update(answered := await repo.glances(asked))
        asked = [number for number, glance in answered.items() if glance.open and glance.conflicts is None]
    own_app = (await repo.identity()).id
    return {task.id: found for task, data in waiting if (found := TaskGlance.of(task, data, glances, own_app))}


async def _with_pulls(ctx: Context, *states: State) -> Waiting:
    """The repository's tasks that have a pull request, newest first. A plugin's kind of task has other data."""
    live = await ctx.service.tasks.live(repository_id=ctx.repo.ref.id)
    ours = ((task, TaskData.of(task)) for task in live if task.state in states and "governance" in task.data)
    return [(task, data) for task, data in ours if data.pull_number]


def _unsure(waiting: Waiting, glances: Mapping[str, TaskGlance], woken: Sequence[Task]) -> Waiting:
    """The other tasks that no glance vouches for: there is none, or GitHub has not worked out the conflicts."""
    known = {task.id for task in woken} | {key for key, glance in glances.items() if glance.pull.conflicts is not None}
    return [(task, data) for task, data in waiting if task.id not in known]


@router.every(timedelta(seconds=TURN_SECONDS))
async def call_for_glances(ctx: Context) -> None:
    """Send each repository's event once an hour. It is thus retried, and obeys AUTODEV_ALLOWED_REPOS."""
    service, due, beat = ctx.service, ctx.payload["due"], ctx.payload["until"] - TURN_SECONDS
    period = {"since": due - timing.HOUR, "until": beat}  # After an outage, `beat` is long after `due`.
    for repository in await service.summaries.active(service.clock.now(), MOST_REPOSITORIES):
        offset = repository.id * TURN_SECONDS
        is_turn = timing.passes(due - TURN_SECONDS + offset, beat + offset, timing.HOUR)
        if is_turn and not await service.is_paused(repository.id):
            await service.announce("pulls_due", f"{repository.id}:{beat:.0f}", period, repository)


@router.on("autodev.pulls_due")
async def wake_changed(ctx: Context) -> None:
    """Notice what no webhook told. Where GraphQL fails, a task makes the full looks that it would make without it."""
    key = f"glanced:{ctx.repo.ref.id}"  # A pause or an outage leaves out turns, and this one makes up for them.
    since, until = await ctx.storage.get(key, ctx.payload["since"]), ctx.payload["until"]
    waiting = await _with_pulls(ctx, State.WAITING_HUMAN_REVIEW, State.PAUSED)
    resting = [(task, data) for task, data in waiting if timing.rests(task.state, data)]
    due = [(task, data) for task, data in resting if timing.is_glance_due(data, since, until)]
    try:
        glances = await glance_at(ctx.service, ctx.repo, due)
    except NoAccess:  # Each task finds out whether the repository has moved or gone.
        await ctx.service.tasks.wake([task for task, _ in resting])
        return
    woken = [task for task, data in due if task.id in glances and not glances[task.id].is_unchanged(data)]
    woken += [task for task, data in _unsure(due, glances, woken) if timing.is_look_due(data, since, until)]
    await ctx.service.tasks.wake(woken)
    await ctx.storage.put(key, until)
    if not woken:
        raise Ignored(NO_CHANGE)


async def wake_conflicting(ctx: Context) -> bool:
    """After a merge, wake the newest tasks in review that it may bear on. No event tells of a conflict."""
    waiting = (await _with_pulls(ctx, State.WAITING_HUMAN_REVIEW))[:AFTER_MERGE]
    glances = await glance_at(ctx.service, ctx.repo, waiting)
    woken = [task for task, data in waiting if task.id in glances and not glances[task.id].matches(data)]
    woken += [task for task, _ in _unsure(waiting, glances, woken)][:UNSURE_AFTER_MERGE]
    await ctx.service.tasks.wake(woken)
    return bool(woken)
