"""Rolls events up into the daily figures, the totals and the search index, so that no page has to read them all.

One pass counts each event once, for both figures and totals.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from autodev.app.core.logs import logger
from autodev.app.core.metrics import Counts, Measures, add
from autodev.app.core.task import ENDED, MOVED, State, Task
from autodev.app.framework.page import TaskPage
from autodev.app.framework.service import Service
from autodev.app.framework.steps import Kind
from autodev.app.runtime.node import Node
from autodev.app.runtime.telemetry import catalogue
from autodev.app.store import figures, search, spending, totals
from autodev.app.store.figures import Tally, TaskEvents
from autodev.app.store.scopes import filed_under

# Durations are counted in buckets that are this much apart, so a percentile is off by 13% at most.
BUCKET_RATIO = 2 ** (1 / 3)
MOST_ATTEMPTS = 5


def bucket_of(seconds: float) -> int:
    return round(math.log(max(seconds, 1), BUCKET_RATIO))


def count_events(
    tally: Tally, scopes: Sequence[str], history: TaskEvents, page: TaskPage, measures: Sequence[Measures] = ()
) -> None:
    """Add the events that are not counted yet. The others are read only for what they say about the later ones."""
    start = entered = history.events[0]
    handed_over, paid_until = False, 0.0
    conversations: dict[object, Any] = {}
    for event in history.events:
        into = Tally() if event.counted else tally
        if event is start or event.run != start.run:
            start, entered, handed_over = event, event, False
            into.on_day(scopes, event.at, {"started": 1})
            add(into.totals, catalogue.STARTS.of(1))
        elif event.state != entered.state:
            _count_move(into, scopes, entered, event)
            if entered.state in ENDED and page.merged is not None:
                add(into.runs.setdefault(_key(scopes, entered.at, history, page), {}), {"unmerged": -1})
            if event.state == State.WAITING_HUMAN_REVIEW and not handed_over:
                handed_over = True
                add(into.totals, catalogue.HAND_OVER.of(event.at - start.at))
            if event.state in ENDED:
                into.on_day(scopes, event.at, {event.state: 1})
                if page.merged is not None:
                    calls = [call for call in history.calls if paid_until < call.at <= event.at]
                    _count_run(into, scopes, _key(scopes, event.at, history, page), event.state, page, calls)
                paid_until = event.at
            entered = event
        if event.agent and (ending := event.details.get("ending")):
            name = event.details.get("conversation", event.id)
            into.on_day(scopes, event.at, {f"agent:{ending}": 1})
            add(into.totals, *_agent_ended(event, conversations.get(name, {})))
            conversations[name] = event.details
        add(into.totals, *(counts for each in measures for counts in each.count(event, entered)))


def _count_move(tally: Tally, scopes: Sequence[str], old: Any, new: Any) -> None:
    add(tally.totals, catalogue.MOVES.of(1, new.state))
    if old.state in ENDED:  # The merge closed the issue, and that was heard of first: take the first ending back.
        tally.on_day(scopes, old.at, {old.state: -1})
    elif new.state != State.CANCELLED:  # A step that was cut off says nothing of how long steps take.
        tally.on_day(scopes, new.at, {f"t:{old.state}:{bucket_of(new.at - old.at)}": 1})
        add(tally.totals, catalogue.IN_STATE.of(new.at - old.at, old.state))


def _key(scopes: Sequence[str], ended_at: float, history: TaskEvents, page: TaskPage) -> spending.Key:
    """A run counts for the model that its author used last, or for the last of all if the author never began."""
    calls = [call for call in history.calls if call.at <= ended_at]
    calls = [call for call in calls if call.agent == page.author] or calls
    return spending.Key(figures.day_of(ended_at), scopes[-1], calls[-1].model if calls else "")


def _count_run(
    tally: Tally, scopes: Sequence[str], key: spending.Key, state: str, page: TaskPage, calls: Sequence[Any]
) -> None:
    """Count an ended run that aimed at a merge."""
    counts = {"usd": sum(call.usd for call in calls), "tokens": sum(call.tokens for call in calls)}
    if state == State.COMPLETED and page.merged:
        counts |= {"merged": 1, "judged": int(page.proven is not None), "proven": int(bool(page.proven))}
        tally.on_day(scopes, key.at, {f"attempts:{min(page.attempts, MOST_ATTEMPTS)}": 1})
    else:
        counts["unmerged"] = 1
    add(tally.runs.setdefault(key, {}), counts)
    tally.open_calls += [(key, call) for call in calls if not call.settled]


def _agent_ended(event: Any, before: Any) -> Iterator[Counts]:
    """Count an agent's run. One that is sent back reports figures for its whole conversation, so far."""
    yield catalogue.AGENT_RUNS.of(1, event.agent, event.details["ending"])
    for metric, figure in ((catalogue.TURNS, "turns"), (catalogue.AGENT_SECONDS, "seconds")):
        yield metric.of(max(event.details.get(figure, 0) - before.get(figure, 0), 0), event.agent)


log = logger(__name__)

MOST_WORDS_CHARACTERS = 2000


async def page_of(node: Node, task: Task) -> TaskPage:
    """What a task shows on the dashboard. A plain page if its plugin is gone or fails, so that no list breaks."""
    try:
        return await node.plugins.named(Kind)[task.kind].describe(Service(node), task)
    except Exception as error:
        log.warning("cannot describe a task", task_id=task.id, cause=repr(error))
        return TaskPage(f"{task.kind} {task.id}")


def words_of(history: TaskEvents, page: TaskPage) -> set[str]:
    task, repository = history.task, history.task.subject.repository
    texts = [page.title, task.id, task.kind, task.authorised_by, repository.name if repository else ""]
    texts += [event.summary for event in history.events if not event.counted and event.code != MOVED]
    numbers = {link.name.rpartition(":")[2] for link in history.links if link.name.startswith("number:")}
    found = search.words_of(" ".join(text[:MOST_WORDS_CHARACTERS] for text in texts))
    if task.delivery_id:
        found.add(delivery_word(task.delivery_id))
    return found | {f"#{number}" for number in numbers}


def delivery_word(delivery_id: str) -> str:
    return f"delivery:{delivery_id[:200]}"


async def roll_up_batch(node: Node) -> bool:
    """Count and index one batch of deliveries and events. False if there was none."""
    database = node.database
    if deliveries_due := await database.read(figures.deliveries_due):
        await database.write(figures.count_deliveries)
    histories = await database.read(figures.uncounted)
    tally = Tally()
    entries = []
    for history in histories:
        task, page = history.task, await page_of(node, history.task)
        scopes = filed_under(task.subject.repository.id if task.subject.repository else None, task.authorised_by)
        count_events(tally, scopes, history, page, node.plugins.supplied(Measures))
        entries.append((task.id, history.created_at, scopes, words_of(history, page)))
    if ids := [event.id for history in histories for event in history.events if not event.counted]:
        await database.write(figures.store, ids, tally, entries)
    if await database.read(figures.closed_calls, now := node.clock.now()):
        await database.write(figures.correct_runs, now)
    return deliveries_due or bool(ids)


async def roll_up_figures(node: Node) -> None:
    while await roll_up_batch(node):
        pass
    if await node.database.read(totals.uncounted_calls, now := node.clock.now()):
        await node.database.write(spending.count_calls, now)


async def bring_up_to_date(node: Node) -> None:
    """Roll up one batch for a page, which must still show when nothing can be written, as on a full disk."""
    try:
        await roll_up_batch(node)
    except Exception:
        log.exception("cannot roll up the figures")
