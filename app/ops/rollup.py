"""Folding what has happened into daily counts and the search index, so that no page has to read it all."""

import math
from collections.abc import Iterator
from itertools import pairwise

from autodev.app.core.logs import logger
from autodev.app.core.states import ENDED, State
from autodev.app.core.task import MOVED, Task
from autodev.app.framework.page import TaskPage
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Kind
from autodev.app.ops.telemetry.history import counts_of as metrics_of
from autodev.app.ops.telemetry.metrics import Measures
from autodev.app.runtime.node import Node
from autodev.app.store import figures, search, totals
from autodev.app.store.figures import Counts, History, Tally
from autodev.app.store.scopes import filed_under

log = logger(__name__)

# Durations are counted in buckets that are this much apart, so a percentile is off by 13% at most.
BUCKET_RATIO = 2 ** (1 / 3)
MOST_ATTEMPTS = 5
MOST_WORDS_CHARACTERS = 2000


def bucket_of(seconds: float) -> int:
    return round(math.log(max(seconds, 1), BUCKET_RATIO))


async def page_of(service: Node, task: Task) -> TaskPage:
    """A plain one if the task's plugin is gone or cannot read it, since one task must not break a list."""
    try:
        return await service.plugins.named(Kind)[task.kind].describe(Service(service), task)
    except Exception as error:
        log.warning("cannot describe a task", task_id=task.id, cause=repr(error))
        return TaskPage(f"{task.kind} {task.id}")


def counts_of(history: History, page: TaskPage) -> Iterator[tuple[float, Counts]]:
    """What each event that is not counted yet adds, and when."""
    events = history.events
    for event in events:
        if not event.counted and event.agent and (ending := event.details.get("ending")):
            yield event.at, {f"agent:{ending}": 1}
    moves = [events[0], *(new for old, new in pairwise(events) if (old.run, old.state) != (new.run, new.state))]
    if not moves[0].counted:
        yield moves[0].at, {"started": 1}
    paid_until = 0.0
    for old, new in pairwise(moves):
        counts: Counts = {}
        if old.run != new.run:
            counts["started"] = 1
        elif old.state in ENDED:  # The issue was closed by the merge, and that was heard of first.
            if not new.counted:
                yield old.at, {old.state: -1, "unmerged": -(page.merged is not None)}
        elif new.state != State.CANCELLED:  # A step that was cut off says nothing of how long steps take.
            counts[f"t:{old.state}:{bucket_of(new.at - old.at)}"] = 1
        if new.state in ENDED:
            calls = [call for call in history.calls if paid_until < call.at <= new.at]
            counts |= _ending(new.state, page, sum(call.usd for call in calls), sum(call.tokens for call in calls))
            paid_until = new.at
        if not new.counted:
            yield new.at, counts


def _ending(state: str, page: TaskPage, usd: float, tokens: float) -> Counts:
    if page.merged is None:
        return {state: 1}
    counts = {state: 1, "usd": usd, "tokens": tokens}
    if state == State.COMPLETED and page.merged:
        return counts | {"merged": 1, f"attempts:{min(page.attempts, MOST_ATTEMPTS)}": 1}
    return counts | {"unmerged": 1}


def words_of(history: History, page: TaskPage) -> set[str]:
    task, repository = history.task, history.task.subject.repository
    texts = [page.title, task.id, task.kind, task.authorised_by, repository.name if repository else ""]
    texts += [event.summary for event in history.events if not event.counted and event.code != MOVED]
    numbers = {link.name.rpartition(":")[2] for link in history.links if link.name.startswith("number:")}
    found = search.words_of(" ".join(text[:MOST_WORDS_CHARACTERS] for text in texts))
    return (
        found
        | {f"#{number}" for number in numbers}
        | ({delivery_word(task.delivery_id)} if task.delivery_id else set())
    )


def delivery_word(delivery_id: str) -> str:
    return f"delivery:{delivery_id[:200]}"


async def fold_some(service: Node) -> bool:
    """One batch. False if there was nothing to do."""
    database = service.database
    if deliveries_due := await database.read(figures.deliveries_due):
        await database.write(figures.count_deliveries)
    histories = await database.read(figures.uncounted)
    tally: Tally = {}
    entries = []
    for history in histories:
        task, page = history.task, await page_of(service, history.task)
        scopes = filed_under(task.subject.repository.id if task.subject.repository else None, task.authorised_by)
        for at, counts in counts_of(history, page):
            figures.count(tally, scopes, at, counts)
        totals.count(tally, metrics_of(history.events, service.plugins.supplied(Measures)))
        entries.append((task.id, history.created_at, scopes, words_of(history, page)))
    if ids := [event.id for history in histories for event in history.events if not event.counted]:
        await database.write(figures.store, ids, tally, entries)
    return deliveries_due or bool(ids)


async def roll_up_figures(service: Node) -> None:
    while await fold_some(service):
        pass


async def bring_up_to_date(service: Node) -> None:
    """For a page, which must still show when nothing can be written, as on a full disk."""
    try:
        await fold_some(service)
    except Exception:
        log.exception("cannot roll up the figures")
